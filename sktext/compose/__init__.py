"""The one way to drive any model: find its parts, fit it, hold rows out, read its scores."""
