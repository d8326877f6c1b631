"""Choosing between models: shared folds, comparison, and the automatic blend."""
