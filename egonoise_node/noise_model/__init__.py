"""The default method's noise model: motor data-driven NMF, one frame at a time."""

from egonoise_node.noise_model.estimator import NoiseEstimator
from egonoise_node.noise_model.robot import RobotSound

__all__ = ["NoiseEstimator", "RobotSound"]
