"""From vectors to scores. Arrays in, arrays out."""
