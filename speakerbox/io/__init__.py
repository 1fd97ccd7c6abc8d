"""Files and pipes: tables, lists, audio and models."""
