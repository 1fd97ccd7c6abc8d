"""Transforms, similarities, duplicates and nearest neighbours."""
