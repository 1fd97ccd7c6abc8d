"""Tables of vectors and feature matrices."""
