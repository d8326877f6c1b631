"""Meta-estimators: classifiers that are made from any other."""
