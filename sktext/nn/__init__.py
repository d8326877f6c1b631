"""Masked torch modules. They know nothing of scikit-learn, skorch or text."""
