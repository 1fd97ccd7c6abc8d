"""Corpus layouts and the simulator."""
