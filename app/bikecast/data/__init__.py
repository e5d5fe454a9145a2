"""Files and feeds in, one data set out."""
