"""From scores to error rates. Arrays in, arrays out."""
