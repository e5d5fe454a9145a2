"""Recipes: TOML files that describe a table model, and the trainer that runs them."""
