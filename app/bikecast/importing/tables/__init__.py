"""Files as people save them, read as tables of text, numbers and times."""
