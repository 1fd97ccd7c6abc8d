"""Phones and tandem features."""
