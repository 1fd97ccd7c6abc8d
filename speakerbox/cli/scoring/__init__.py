"""Scoring trials."""
