"""From audio to features."""
