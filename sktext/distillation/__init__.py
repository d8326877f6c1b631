"""Teaching a quick model what a slow one knows."""
