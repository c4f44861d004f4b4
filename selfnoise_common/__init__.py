"""What the gyro and audio halves share: recordings, model files, settings and errors."""
