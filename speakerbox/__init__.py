"""Learn a PLDA speaker-verification back end from unlabelled vectors."""

__version__ = "0.1.0"
