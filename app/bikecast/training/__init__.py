"""Fitting, scoring and reporting. Serving never imports this."""
