"""Choosing between models: shared folds, and comparison."""
