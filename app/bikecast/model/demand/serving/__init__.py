"""Feeding a loaded `model.pt` from requests and observations. Nothing here decides a forecast's value."""
