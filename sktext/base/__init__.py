"""What every layer shares: inputs, labels, parameters, splits, devices and saved state."""
