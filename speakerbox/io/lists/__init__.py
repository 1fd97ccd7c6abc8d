"""Text lists: trials, keys, scores and maps of ids."""
