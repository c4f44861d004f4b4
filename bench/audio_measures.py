"""What is measured of each system on each scene. Every result is cached under the system's key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from audio_scenes import RATE, load_scene, mixtures
from audio_words import passages, word_errors
from results import cached

from egonoise_node.evaluation import decibels, estoi, level_change, si_sdr
from selfnoise_common.arrays import Floats
from selfnoise_common.samples import Scene

PAPER_SNR = -3.0  # dB


@dataclass(frozen=True)
class System:
    """`enhance` takes the scene's name and a recording. `key` changes whenever its output may."""

    name: str
    key: str
    enhance: Callable[[str, Scene], Floats]


def quality(system: System, name: str, snr: float = PAPER_SNR, room: str = "") -> list[float]:
    """SI-SDR in dB, ESTOI and the change in the speech's level in dB, as means over the speakers."""

    def measure() -> Any:
        pairs = [(mixture.speech, system.enhance(name, mixture.scene)) for mixture in mixtures(name, snr, room)]
        rows = [(si_sdr(*pair), estoi(*pair, RATE), level_change(*pair)) for pair in pairs]
        return np.mean(rows, axis=0).tolist()

    return cached(f"audio/{system.key}/{name}{snr:+g}{room}", measure)


def attenuation(system: System, name: str) -> float:
    """How far the noise is lowered when nobody speaks, in dB."""

    def measure() -> float:
        scene = load_scene(name, "test")
        return decibels(float(np.sum(scene.sound.samples**2)), float(np.sum(system.enhance(name, scene) ** 2)))

    return cached(f"audio/{system.key}/{name}-alone", measure)


def recognition(system: System | None, name: str) -> list[dict[str, Any]]:
    """Each passage's count of errors and of words. With no system, the recogniser hears the clean speech."""

    def measure() -> Any:
        spoken = passages(name, PAPER_SNR)
        heard = [
            [system.enhance(name, mixture.scene) if system else mixture.speech for mixture in passage.mixtures]
            for passage in spoken
        ]
        return word_errors([passage.transcript for passage in spoken], heard)

    return cached(f"audio/{system.key if system else 'clean'}/{name}-words", measure)
