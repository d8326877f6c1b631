"""Reading and writing tables of text."""
