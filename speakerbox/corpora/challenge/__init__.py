"""NIST's 2014 i-vector challenge."""
