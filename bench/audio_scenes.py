"""The recordings and mixtures that the audio benchmarks share, and their cache of results."""

import hashlib
import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy.signal import fftconvolve, resample_poly

import egonoise_node
from egonoise_node.evaluation import Mixture, mix
from selfnoise_common.arrays import Floats
from selfnoise_common.files import replacing
from selfnoise_common.recordings import open_recording
from selfnoise_common.samples import Scene

RATE = 16000
REAL = ("crazyflie", "franka", "nao_gears", "x500")
SIMULATED = ("sim_nao_seen", "sim_nao_unseen", "sim_quadrotor")
SCENES = REAL + SIMULATED
SPEAKERS = ("1688", "1998", "2609", "3331")
CACHE = Path(__file__).parent / "cache/audio"

# The simulated NAO's gear ratios. Its lines are at γ/2 times the speed in rad/s (Eq. 2), which is πγ cycles a turn.
_NAO_GEARS = {
    "RShoulderPitch": 150.27,
    "RShoulderRoll": 173.22,
    "RElbowYaw": 150.27,
    "RElbowRoll": 173.22,
    "RWristYaw": 50.61,
    "RHand": 36.24,
}
NAO_RATIOS = {joint: np.pi * gear for joint, gear in _NAO_GEARS.items()}


def data_folder() -> Path:
    folder = os.environ.get("SELFNOISE_DATA", "")
    if not folder or not Path(folder, "scenes").is_dir():
        raise SystemExit("set SELFNOISE_DATA to the folder that holds scenes/, speech/ and rooms/")
    return Path(folder)


@cache
def load_scene(name: str, part: str) -> Scene:
    """The `train` or `test` recording of a scene: noise alone."""
    return open_recording(data_folder() / "scenes" / name / part).scene()


def read_speech(pattern: str) -> list[Floats]:
    return [soundfile.read(path)[0] for path in sorted((data_folder() / "speech").glob(pattern))]


def mixtures(name: str, snr: float, room: str = "") -> list[Mixture]:
    """A scene's test noise with each speaker in turn. `room` names an impulse response for the speech."""
    scene = load_scene(name, "test")
    length = len(scene.sound.samples)
    voices = [np.resize(np.concatenate(read_speech(f"test/{speaker}-*.flac")), length) for speaker in SPEAKERS]
    if room:
        response, rate = soundfile.read(data_folder() / "rooms" / room)
        voices = [fftconvolve(voice, resample_poly(response, RATE, rate))[:length] for voice in voices]
    return [mix(scene, voice, snr) for voice in voices]


def fingerprint(*patterns: str) -> str:
    """A digest of those files of the audio half that a result depends on, so that no stale result is reported."""
    paths = sorted(path for pattern in patterns for path in Path(egonoise_node.__file__).parent.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def cached(key: str, measure: Callable[[], Any]) -> Any:
    """Return the JSON result stored under `key`, measuring it first if there is none."""
    path = CACHE / f"{key}.json"
    if not path.exists():
        result = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(result))
    return json.loads(path.read_text())
