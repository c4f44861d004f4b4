"""The settings of the paper's method, and what its trainer learns."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egonoise_node.motors import MAX_RATIO, FrequencyMap
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import ModelError, SettingError
from selfnoise_common.limits import MAX_MOTORS
from selfnoise_common.settings import Settings, setting

BINS = 513  # F: up to 8 kHz in frames of 64 ms
_MAX_LAG = 10.0  # s


@dataclass(frozen=True)
class PaperSettings(Settings):
    """The defaults are the paper's, where it gives them. A model keeps those that it was trained with."""

    harmonics: int = setting(15, "Paper's method: harmonics of each motor, I", bounds=(1, 64))
    harmonic_width: float = setting(2.0, "Paper's method: variance of a harmonic, w", unit="bins²", bounds=(0.1, 32))
    residual_atoms: int = setting(20, "Paper's method: atoms learned from the noise, K_R or K", bounds=(0, 128))
    speech_atoms: int = setting(20, "Paper's method: atoms fitted to the speech, K_speech", bounds=(1, 128))
    training_iterations: int = setting(100, "Paper's method: updates on the noise alone", bounds=(1, 2000))
    iterations: int = setting(20, "Paper's method: updates on the mixture", bounds=(1, 2000))
    smooth_speeds: bool = setting(False, "Paper's method: fit speeds to several positions, in place of Eq. 1")
    seed: int = setting(0, "Paper's method: seed of the factors' random start", bounds=(0, 2**31))

    def over(self, trained: "PaperSettings") -> "PaperSettings":
        """A model's settings, with those replaced that are not at their defaults here."""
        defaults = self.declarations()
        return replace(trained, **{key: value for key, value in asdict(self).items() if value != defaults[key].default})


@dataclass(frozen=True)
class PaperModel:
    """With no `maps`, this is the paper's audio-only baseline."""

    residual_dictionary: Floats  # D_R of Eq. 8, (K_R, F) float32; F is below BINS if trained on less than 16 kHz
    maps: dict[str, FrequencyMap]
    lag: float  # s by which the sound follows the log
    settings: PaperSettings
    throttles: tuple[str, ...] = ()  # the motors whose maps take a command, and not a speed

    def to_tensors(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A description that JSON can hold, and the arrays."""
        maps = {name: [float(frequency.slope), float(frequency.offset)] for name, frequency in self.maps.items()}
        description = {
            "maps": maps,
            "throttles": list(self.throttles),
            "lag": self.lag,
            "settings": asdict(self.settings),
        }
        return description, {"residual_dictionary": self.residual_dictionary}

    @classmethod
    def from_tensors(cls, description: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> "PaperModel":
        try:
            maps = {name: FrequencyMap(*map(float, pair)) for name, pair in dict(description["maps"]).items()}
            dictionary = tensors["residual_dictionary"].astype(np.float32)
            settings, throttles = PaperSettings(**description["settings"]), tuple(map(str, description["throttles"]))
            model = cls(dictionary, maps, float(description["lag"]), settings, throttles)
        except (KeyError, TypeError, ValueError, OverflowError, SettingError) as error:
            raise ModelError(f"the model of the paper's method is incomplete or damaged: {error}") from error
        shape = dictionary.shape
        if len(shape) != 2 or shape[0] != model.settings.residual_atoms or not 1 < shape[1] <= BINS:
            raise ModelError(f"the model's residual dictionary has the impossible shape {shape}")
        if not ((dictionary > 0) & (dictionary <= 1)).all():
            raise ModelError("the model's residual dictionary has values that are not above 0 and at most 1")
        numbers = [number for frequency in maps.values() for number in (frequency.slope, frequency.offset)]
        if len(maps) > MAX_MOTORS or not (np.abs(numbers) <= MAX_RATIO).all() or not abs(model.lag) <= _MAX_LAG:
            raise ModelError("the model's frequency maps or its lag are out of range")
        return model
