"""The attitude filters that selfnoise is compared with. Each turns readings into (N, 4) quaternions w, x, y, z."""

from collections.abc import Callable
from importlib.resources import files

import imufusion
import numpy as np
import onnxruntime
from riann.riann import RIANN
from vqf import VQF

from dedrl_denoiser_node.attitude.geometry import GRAVITY
from selfnoise_common.arrays import Floats
from selfnoise_common.samples import ImuSamples


def _period(imu: ImuSamples) -> float:
    return float(np.median(np.diff(imu.stamps))) * 1e-9


def vqf(imu: ImuSamples, **settings: bool) -> Floats:
    rates, accelerations = np.ascontiguousarray(imu.rates), np.ascontiguousarray(imu.accelerations)
    return VQF(_period(imu), **settings).updateBatch(rates, accelerations)["quat6D"]


def fusion(imu: ImuSamples) -> Floats:
    """With its bias estimation, and with acceleration rejection turned on."""
    rate = 1 / _period(imu)
    bias = imufusion.Bias().set_settings(imufusion.BiasSettings(sample_rate=rate))
    settings = imufusion.AhrsSettings(sample_rate=rate, gain=0.5, acceleration_rejection=10, rejection_timeout=5)
    ahrs = imufusion.Ahrs().set_settings(settings)
    readings = zip(np.degrees(imu.rates), imu.accelerations / GRAVITY, strict=True)
    return np.array([ahrs.update_no_magnetometer(bias.update(w), a).get_quaternion() for w, a in readings], float)


def riann_network() -> RIANN:
    """On one thread, as we are."""
    path, options = str(files("riann") / "riann.onnx"), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network = RIANN(path)
    network.session = onnxruntime.InferenceSession(path, options)
    return network


def riann(imu: ImuSamples) -> Floats:
    """RIANN is trained on tilt alone, so only its tilt error is a fair comparison."""
    return np.asarray(riann_network().predict(imu.accelerations, imu.rates, 1 / _period(imu)), float)


PEERS: dict[str, Callable[[ImuSamples], Floats]] = {"VQF": vqf, "imufusion": fusion, "RIANN": riann}
