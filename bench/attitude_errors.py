"""The two figures of an attitude estimate, in degrees."""

import numpy as np
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.evaluation import Reference
from selfnoise_common.arrays import Floats


def total_and_tilt(reference: Reference, attitudes: Floats) -> Floats:
    """The RMS angle to the truth with the first heading aligned, and the RMS angle between the two verticals."""
    errors = reference.attitude(attitudes)
    upright = Rotation.from_rotvec(errors.absolute, degrees=True).as_matrix()[:, 2, 2]
    return np.array([errors.rms()["total"], np.degrees(np.sqrt(np.mean(np.arccos(np.clip(upright, -1, 1)) ** 2)))])


def cell(errors: list[Floats]) -> str:
    return "{:.2f} ({:.2f})".format(*np.mean(errors, axis=0))
