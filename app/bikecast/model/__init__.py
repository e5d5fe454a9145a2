"""Networks, their inputs, and loaded models that answer questions."""
