"""Estimators inside other estimators: finding them, and fitting them."""
