"""Ground truth in a form that can be shown beside the gyro node's attitude."""

import logging
from dataclasses import replace

import numpy as np

from selfnoise_cli.player.settings import PlaySettings
from selfnoise_common.errors import RecordingError
from selfnoise_common.recordings import Recording
from selfnoise_common.samples import Poses

_log = logging.getLogger(__name__)


def displayed_truth(recording: Recording, settings: PlaySettings) -> Poses | None:
    """The truth on the IMU's clock and in its frame, turned about the vertical to start with the node's heading."""
    # Here, so that a recording with no truth plays without waiting for scipy and numba.
    from scipy.spatial.transform import Rotation

    from dedrl_denoiser_node.denoiser import GyroDenoiser
    from dedrl_denoiser_node.training.alignment import align

    imu = recording.imu(settings.imu_topic)
    try:
        truth = recording.truth(settings.truth_topic)
        if truth is None:
            return None
        truth = align(imu, truth).apply(truth)
    except RecordingError as error:
        _log.warning("playing without the ground truth: %s", error)
        return None
    within = (truth.stamps >= imu.stamps[0]) & (truth.stamps <= imu.stamps.max())
    if not within.any():
        return None
    stamps = truth.stamps[within]
    estimate = GyroDenoiser().process(imu).attitude[np.argmax(imu.stamps >= stamps[0])]
    attitudes = Rotation.from_quat(np.roll(truth.attitudes[within], -1, axis=1))
    _, _, z, w = (Rotation.from_quat(np.roll(estimate, -1)) * attitudes[0].inv()).as_quat()
    turned = Rotation.from_rotvec([0, 0, 2 * np.arctan2(z, w)]) * attitudes
    return replace(
        truth, stamps=stamps, attitudes=np.roll(turned.as_quat(), 1, axis=1), positions=truth.positions[within]
    )
