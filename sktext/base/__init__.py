"""The estimator contract: parameters, the documents and labels that go in, and saved state."""
