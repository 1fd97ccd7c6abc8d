"""Affinity propagation, average linkage and k-means."""
