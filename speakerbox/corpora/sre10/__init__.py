"""NIST SRE 2010 and its training corpora."""
