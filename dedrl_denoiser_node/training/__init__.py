"""Learning a gyro model from recordings."""
