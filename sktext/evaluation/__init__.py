"""How good a model is, and why: scores, comparisons, thresholds, explanations and the report."""
