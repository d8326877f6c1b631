"""Quicker ways to the same sums as the plain layers. The tests hold each equal to its layer."""
