"""Fitting a demand model."""
