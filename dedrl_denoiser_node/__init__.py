"""Gyro denoising: clean rates and an attitude from a 6-axis IMU."""
