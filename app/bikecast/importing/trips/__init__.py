"""From trip exports to hourly counts. Memory follows the stations and the hours, not the number of trips."""
