"""Error rates, calibration and fusion."""
