"""Scores, and what else is shown about a fitted model."""
