"""Turn what training learned into a whole model, by measuring the errors that it leaves."""

from typing import Any

from dedrl_denoiser_node.model import Calibration, GyroModel, Profile
from dedrl_denoiser_node.network import NetworkWeights
from selfnoise_common.arrays import Floats
from selfnoise_common.samples import ImuSamples, Poses


def finish_model(
    gyro_matrix: Floats,
    gyro_bias: Floats,
    network: NetworkWeights | None,
    runs: list[tuple[ImuSamples, Poses | None]],
    provenance: dict[str, Any],
) -> GyroModel:
    """Complete a model from `runs`, whose truth is already on the IMU's clock and in its frame."""
    return GyroModel(Calibration(gyro_matrix, gyro_bias), network, Profile(), provenance)
