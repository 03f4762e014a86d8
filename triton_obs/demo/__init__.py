"""Finds and starts the real programs, and drives traffic at them. The demo and the tests share it."""
