"""Hourly demand forecasts and stock advice for bike-share dispatch."""
