"""Table models: a row of columns in, one value or class out."""
