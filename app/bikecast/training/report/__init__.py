"""The HTML report that every training stores beside its model."""
