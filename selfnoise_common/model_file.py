"""A model on disk: one safetensors file, with its kind, format version and description in the metadata."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from selfnoise_common.errors import ModelError
from selfnoise_common.files import replacing

FORMAT_VERSION = 1
MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class ModelFile:
    """`description` is JSON data: what the model was trained on, and every setting that inference needs."""

    kind: str
    description: dict[str, Any]
    tensors: dict[str, NDArray[Any]]

    def save(self, path: Path) -> None:
        # One metadata entry, because safetensors writes several in random order and training must repeat exactly.
        header = {"format_version": FORMAT_VERSION, "kind": self.kind, "description": self.description}
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in self.tensors.items()}
        with replacing(path) as scratch:
            scratch.write_bytes(safetensors.numpy.save(tensors, {"selfnoise": json.dumps(header, sort_keys=True)}))

    @classmethod
    def load(cls, path: Path, kind: str) -> "ModelFile":
        """Open a model of the given kind, `gyro` or `audio`."""
        if not path.is_file():
            raise ModelError(f"there is no model file {path}")
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is not a selfnoise model: it is larger than {MAX_BYTES >> 20} MiB")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = json.loads((file.metadata() or {})["selfnoise"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            version, model = header["format_version"], cls(header["kind"], dict(header["description"]), tensors)
        except safetensors.SafetensorError as error:
            raise ModelError(f"{path} is damaged, or is not a safetensors file: {error}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is not a selfnoise model: its metadata does not describe one") from error
        if version != FORMAT_VERSION:
            raise ModelError(f"{path} has format version {version!r}, and this release reads {FORMAT_VERSION}")
        if model.kind != kind:
            raise ModelError(f"{path} is a model of kind {model.kind!r}, and one of kind {kind!r} is needed")
        for name, tensor in tensors.items():
            if not np.isfinite(tensor).all():
                raise ModelError(f"{path} is damaged: {name!r} holds values that are not finite")
        return model
