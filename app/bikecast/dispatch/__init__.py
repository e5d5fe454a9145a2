"""From a forecast and the stations' stock to targets and moves."""
