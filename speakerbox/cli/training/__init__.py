"""Training a back end."""
