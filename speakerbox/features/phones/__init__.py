"""The built-in phone recogniser."""
