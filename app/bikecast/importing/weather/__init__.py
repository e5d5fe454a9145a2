"""Weather from other people's tables: its columns, units, codes and time zone."""
