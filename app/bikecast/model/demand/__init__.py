"""The demand model: flows at every station, hour by hour."""
