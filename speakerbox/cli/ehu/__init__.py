"""The Basque Country systems."""
