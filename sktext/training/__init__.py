"""How a network is trained. Start at `network`, the estimator, and then `trainer`, its loop."""
