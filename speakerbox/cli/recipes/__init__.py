"""Recipes and jobs."""
