"""Recordings, data folders and their labels."""
