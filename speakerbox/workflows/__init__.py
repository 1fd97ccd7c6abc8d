"""What joins files to the library, for commands and Python callers alike."""
