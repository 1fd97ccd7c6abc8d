"""PLDA without labels: the loop, and its two presets."""
