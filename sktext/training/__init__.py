"""The skorch base classes, and the batching that feeds them."""
