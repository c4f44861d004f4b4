"""The recordings and mixtures that the audio benchmarks share."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from results import data_folder, fingerprint
from scipy.signal import fftconvolve, resample_poly

import egonoise_node
from egonoise_node.evaluation import Mixture, mix
from selfnoise_common.arrays import Floats
from selfnoise_common.recordings import open_recording
from selfnoise_common.samples import Scene

RATE = 16000
REAL = ("crazyflie", "franka", "nao_gears", "x500")
SIMULATED = ("sim_nao_seen", "sim_nao_unseen", "sim_quadrotor")
SCENES = REAL + SIMULATED
SPEAKERS = ("1688", "1998", "2609", "3331")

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


@cache
def load_scene(name: str, part: str) -> Scene:
    """The `train` or `test` recording of a scene: noise alone."""
    return open_recording(data_folder("scenes") / name / part).scene()


def read_speech(pattern: str) -> list[Floats]:
    return [soundfile.read(path)[0] for path in sorted(data_folder("speech").glob(pattern))]


def mixtures(name: str, snr: float, room: str = "") -> list[Mixture]:
    """A scene's test noise with each speaker in turn. `room` names an impulse response for the speech."""
    scene = load_scene(name, "test")
    length = len(scene.sound.samples)
    voices = [np.resize(np.concatenate(read_speech(f"test/{speaker}-*.flac")), length) for speaker in SPEAKERS]
    if room:
        response, rate = soundfile.read(data_folder("rooms") / room)
        voices = [fftconvolve(voice, resample_poly(response, RATE, rate))[:length] for voice in voices]
    return [mix(scene, voice, snr) for voice in voices]


def code_fingerprint(*patterns: str) -> str:
    """A digest of those files of the audio half that a result depends on."""
    return fingerprint(path for pattern in patterns for path in Path(egonoise_node.__file__).parent.glob(pattern))
