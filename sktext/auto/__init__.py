"""AutoTextClassifier: its candidates, their scheduler, and the blend."""
