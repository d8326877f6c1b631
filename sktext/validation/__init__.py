"""Held-out rows: choosing them, and calibrating on them."""
