"""Finding the classes of unlabelled texts."""
