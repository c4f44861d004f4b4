"""Ego-noise suppression: motor noise out of the microphone, guided by motor data."""
