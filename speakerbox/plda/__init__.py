"""The PLDA model, and its training from labels."""
