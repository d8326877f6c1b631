"""Classifiers that add one ability to any other: columns, levels, or turning texts away."""
