"""Stages incidents on the real stack, and scores the product against the client's record."""
