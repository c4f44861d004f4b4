"""The audio model: what `selfnoise audio train` learns, for any of the three methods."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from egonoise_node import stft
from egonoise_node.network import NetworkWeights
from egonoise_node.noise_model import RobotSound
from egonoise_node.paper_model import PaperModel
from selfnoise_common.errors import ModelError
from selfnoise_common.model_file import ModelFile

METHODS = ("default", "paper", "audio-only")
SHIPPED_NETWORK = Path(__file__).parent / "models" / "network.safetensors"
_FRAMES = {"rate": stft.RATE, "length": stft.FRAME, "hop": stft.HOP}


@dataclass(frozen=True)
class AudioModel:
    """`robot` and `network` belong to the default method, and `paper` to the other two.

    Without `robot` the suppressor is a general denoiser, and without `network` it uses the shipped one.
    """

    method: str = "default"
    robot: RobotSound | None = None
    network: NetworkWeights | None = None
    paper: PaperModel | None = None
    provenance: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Each part's description goes under its name, and its tensors under that name and a slash."""
        description: dict[str, Any] = {"method": self.method, "provenance": self.provenance}
        if self.method == "default":
            description["frames"] = _FRAMES
        tensors: dict[str, Any] = {}
        for name, part in (("robot", self.robot), ("network", self.network), ("paper", self.paper)):
            if part is not None:
                description[name], own = part.to_tensors()
                tensors |= {f"{name}/{key}": tensor for key, tensor in own.items()}
        ModelFile("audio", description, tensors).save(path)


def _part(file: ModelFile, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    if not isinstance(file.description.get(name), dict):
        raise ModelError(f"its metadata does not describe its part {name!r}")
    prefix = name + "/"
    own = {key.removeprefix(prefix): tensor for key, tensor in file.tensors.items() if key.startswith(prefix)}
    return file.description[name], own


def _assemble(file: ModelFile) -> AudioModel:
    method, provenance = file.description.get("method"), file.description.get("provenance")
    if method not in METHODS or not isinstance(provenance, dict):
        raise ModelError(f"its metadata must give a provenance and a method, one of {', '.join(METHODS)}")
    if method != "default":
        return AudioModel(method, paper=PaperModel.from_tensors(*_part(file, "paper")), provenance=provenance)
    if file.description.get("frames") != _FRAMES:
        raise ModelError(f"its frames are {file.description.get('frames')}, and this release works on {_FRAMES}")
    parts = {*file.description, *(key.partition("/")[0] for key in file.tensors)}
    robot = RobotSound.from_tensors(*_part(file, "robot")) if "robot" in parts else None
    network = NetworkWeights.from_tensors(*_part(file, "network")) if "network" in parts else None
    return AudioModel(method, robot, network, provenance=provenance)


def load_model(path: str | Path) -> AudioModel:
    file = ModelFile.load(Path(path), "audio")
    try:
        return _assemble(file)
    except ModelError as error:
        raise ModelError(f"{path} is not a usable audio model: {error}") from error


@cache
def shipped_network() -> NetworkWeights:
    network = load_model(SHIPPED_NETWORK).network
    if network is None:
        raise ModelError(f"{SHIPPED_NETWORK} holds no network: install selfnoise again")
    return network
