"""Fits what bike-share systems have in common, on several systems at once. No service or command needs it."""
