"""Reading labelled text from files."""
