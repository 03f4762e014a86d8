"""Triton as seen from outside: its HTTP API, its metrics text, and what each release can do."""
