"""Thin routes: each reads a request, calls the Python API and returns a document."""
