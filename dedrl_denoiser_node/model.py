"""A gyro model: one IMU's calibration, the network that refines it, and what is left after both."""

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


def _tensor(default: Floats, low: float, high: float) -> Any:
    """Declare an array with the shape of `default`, whose elements lie between `low` and `high`."""
    return field(default_factory=default.copy, metadata={"shape": default.shape, "bounds": (low, high)})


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
    def from_tensors(cls: type[T], tensors: dict[str, Any]) -> T:
        for entry in fields(cls):
            if entry.name not in tensors:
                raise ModelError(f"it has no {entry.name}")
        return cls(**{entry.name: tensors[entry.name] for entry in fields(cls)})


@dataclass(frozen=True)
class Calibration(_Tensors):
    """clean = matrix @ raw − bias, in rad/s and m/s². The default changes nothing."""

    gyro_matrix: Floats = _tensor(np.eye(3), -4, 4)
    gyro_bias: Floats = _tensor(np.zeros(3), -2, 2)
    accel_matrix: Floats = _tensor(np.eye(3), -4, 4)
    accel_bias: Floats = _tensor(np.zeros(3), -10, 10)

    def rates(self, raw: Floats) -> Floats:
        """Calibrate (N, 3) rates."""
        return raw @ self.gyro_matrix.T - self.gyro_bias

    def accelerations(self, raw: Floats) -> Floats:
        """Calibrate (N, 3) accelerations."""
        return raw @ self.accel_matrix.T - self.accel_bias


@dataclass(frozen=True)
class Profile(_Tensors):
    """The errors that a model leaves, as standard deviations. The default describes an unknown consumer-grade IMU."""

    gyro_noise: Floats = _tensor(np.full(3, 3e-4), 1e-7, 1)  # rad/√s: the angle random walk
    bias_spread: Floats = _tensor(np.full(3, 5e-3), 1e-7, 1)  # rad/s, from run to run


@dataclass(frozen=True)
class GyroModel:
    """The network's output is added to the calibrated rate. `provenance` is JSON data on how the model was made."""

    calibration: Calibration
    network: NetworkWeights | None
    profile: Profile
    provenance: dict[str, Any]

    def save(self, path: Path) -> None:
        groups = {"calibration": vars(self.calibration), "profile": vars(self.profile)}
        if self.network is not None:
            groups["network"] = self.network.to_tensors()
        tensors = {f"{group}.{name}": value for group, members in groups.items() for name, value in members.items()}
        ModelFile("gyro", {"provenance": self.provenance, "network": self.network is not None}, tensors).save(path)


def load_model(name_or_path: str) -> GyroModel:
    """Open a shipped model by its name, or a model file by its path. `./euroc` means a file of that name."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}
    path = shipped.get(name_or_path, Path(name_or_path).expanduser())
    if not path.is_file():
        raise ModelError(f"there is no model file {path}, and the shipped gyro models are {', '.join(shipped)}")
    file = ModelFile.load(path, "gyro")

    def group(name: str) -> dict[str, Any]:
        prefix = name + "."
        return {key.removeprefix(prefix): value for key, value in file.tensors.items() if key.startswith(prefix)}

    try:
        provenance, has_network = file.description.get("provenance"), file.description.get("network")
        if not isinstance(provenance, dict) or not isinstance(has_network, bool):
            raise ModelError("its description is incomplete")
        network = NetworkWeights.from_tensors(group("network")) if has_network else None
        return GyroModel(
            Calibration.from_tensors(group("calibration")), network, Profile.from_tensors(group("profile")), provenance
        )
    except ModelError as error:
        raise ModelError(f"{path} is not a usable gyro model: {error}") from error
