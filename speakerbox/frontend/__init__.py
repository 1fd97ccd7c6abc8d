"""From samples to i-vectors. Arrays in, arrays out."""
