"""Learning a robot's sound from recordings of it moving. Nothing here needs torch."""

from egonoise_node.training.calibration.procedure import Calibration, calibrate, fit_frequency_maps

__all__ = ["Calibration", "calibrate", "fit_frequency_maps"]
