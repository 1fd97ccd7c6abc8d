"""From features to i-vectors."""
