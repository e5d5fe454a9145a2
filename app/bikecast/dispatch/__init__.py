"""From forecasts to stock targets and moves."""
