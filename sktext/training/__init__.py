"""How a network is trained: the estimator (`network`), the `trainer` and the `accelerators`."""
