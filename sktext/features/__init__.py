"""From tokens to vectors and matrices."""
