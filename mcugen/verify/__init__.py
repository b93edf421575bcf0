"""Checks generated C against the Python reference."""
