"""A gyro model: one IMU's calibration, the network that refines it, and what is left after both."""

# ruff: noqa: RUF009  # `_within` returns a field

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from dedrl_denoiser_node.network import NetworkWeights
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import ModelError
from selfnoise_common.model_file import ModelFile

SHIPPED = Path(__file__).with_name("models")
T = TypeVar("T", bound="_Tensors")


def _within(low: float, high: float, default: Floats | float) -> Any:
    """Declare an array with the shape of `default`, whose elements lie between `low` and `high`."""
    metadata = {"shape": np.shape(default), "bounds": (low, high)}
    return field(default_factory=lambda: np.array(default), metadata=metadata)


@dataclass(frozen=True)
class _Tensors:
    """A group of arrays whose shapes and bounds always hold, since the kernels check neither."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = np.array(getattr(self, entry.name), dtype=np.float64)
            shape, (low, high) = entry.metadata["shape"], entry.metadata["bounds"]
            if value.shape != shape:
                raise ModelError(f"{entry.name} has the shape {value.shape}, and needs {shape}")
            if not ((low <= value) & (value <= high)).all():
                raise ModelError(f"{entry.name} has values outside {low:g} to {high:g}")
            object.__setattr__(self, entry.name, value)

    @classmethod
    def _keys(cls) -> dict[str, str]:
        return {entry.name: f"{cls.__name__.lower()}.{entry.name}" for entry in fields(cls)}

    def to_tensors(self) -> dict[str, Floats]:
        return {key: getattr(self, name) for name, key in self._keys().items()}

    @classmethod
    def from_tensors(cls: type[T], tensors: dict[str, Floats]) -> T:
        if missing := [key for key in cls._keys().values() if key not in tensors]:
            raise ModelError(f"it lacks {', '.join(missing)}")
        return cls(**{name: tensors[key] for name, key in cls._keys().items()})


@dataclass(frozen=True)
class Calibration(_Tensors):
    """clean = matrix @ raw − bias, in rad/s and m/s². The default changes nothing."""

    gyro_matrix: Floats = _within(-4, 4, np.eye(3))
    gyro_bias: Floats = _within(-2, 2, np.zeros(3))
    accel_matrix: Floats = _within(-4, 4, np.eye(3))
    accel_bias: Floats = _within(-10, 10, np.zeros(3))

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(np.abs(matrix - np.eye(3)).max() for matrix in (self.gyro_matrix, self.accel_matrix)) > 0.9:
            raise ModelError("a matrix of the calibration is far from the identity")

    def rates(self, raw: Floats) -> Floats:
        """Calibrate (N, 3) rates."""
        return raw @ self.gyro_matrix.T - self.gyro_bias

    def accelerations(self, raw: Floats) -> Floats:
        """Calibrate (N, 3) accelerations."""
        return raw @ self.accel_matrix.T - self.accel_bias


@dataclass(frozen=True)
class Profile(_Tensors):
    """The errors that a model leaves, as standard deviations. The default describes an unknown consumer-grade IMU."""

    gyro_noise: Floats = _within(1e-7, 1, 3e-4)  # rad/√s: the angle random walk
    turn_noise: Floats = _within(0, 1, 2.5e-3)  # √s: more of it for each rad/s of rate
    bias_covariance: Floats = _within(-1, 1, np.eye(3) * 3.3e-3**2)  # rad²/s², from run to run
    bias_walk: Floats = _within(-1, 1, np.eye(3) * 2e-5**2)  # rad²/s³, how fast that covariance grows
    rest_offset: Floats = _within(-0.1, 0.1, 0.0)  # rad/s more about the vertical at rest
    rest_spread: Floats = _within(1e-7, 0.1, 1e-4)  # rad/s
    gyro_matrix_spread: Floats = _within(1e-7, 1, 1e-3)
    accel_bias_spread: Floats = _within(1e-7, 10, 0.04)  # m/s²
    accel_matrix_spread: Floats = _within(1e-7, 1, 0.005)
    # What makes the published covariance match the errors seen in training.
    tilt_floor: Floats = _within(0, 1, 3e-3)  # rad, added in quadrature
    heading_gain: Floats = _within(0.01, 100, 1.0)  # a factor on the standard deviation
    lag: Floats = _within(0, 1, 0.0)  # the previous sample's share in a step's turn
    # The mean direction of gravity in training, and the least cosine to it that still looks familiar.
    posture: Floats = _within(-1, 1, np.array([0.0, 0.0, 1.0, -1.0]))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("bias_covariance", "bias_walk"):
            matrix = getattr(self, name)
            if not np.allclose(matrix, matrix.T, atol=1e-15) or np.linalg.eigvalsh(matrix).min() <= 0:
                raise ModelError(f"{name} is no covariance")


@dataclass(frozen=True)
class GyroModel:
    """The network's output is added to the calibrated rate. `provenance` is JSON data on how the model was made."""

    calibration: Calibration
    network: NetworkWeights | None
    profile: Profile
    provenance: dict[str, Any]

    def save(self, path: Path) -> None:
        tensors = self.calibration.to_tensors() | self.profile.to_tensors()
        if self.network is not None:
            tensors |= self.network.to_tensors()
        ModelFile("gyro", {"provenance": self.provenance}, tensors).save(path)


def load_model(name_or_path: str) -> GyroModel:
    """Open a shipped model by its name, or a model file by its path. `./euroc` means a file of that name."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}
    path = shipped.get(name_or_path, Path(name_or_path).expanduser())
    if not path.is_file():
        raise ModelError(f"there is no model file {path}, and the shipped gyro models are {', '.join(shipped)}")
    file = ModelFile.load(path, "gyro")
    provenance, tensors = file.description.get("provenance"), file.tensors
    try:
        if not isinstance(provenance, dict):
            raise ModelError("it does not say how it was made")
        calibration, profile = Calibration.from_tensors(tensors), Profile.from_tensors(tensors)
        return GyroModel(calibration, NetworkWeights.from_tensors(tensors), profile, provenance)
    except ModelError as error:
        raise ModelError(f"{path} is not a usable gyro model: {error}") from error
