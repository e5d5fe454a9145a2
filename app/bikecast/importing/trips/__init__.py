"""From trip files to hourly counts: columns, parsing, collecting, grouping, served, counting; `steps` joins them."""
