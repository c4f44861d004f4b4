"""The systems compared: the peers, selfnoise, and selfnoise with parts left out."""

from dataclasses import replace
from functools import cache
from typing import Any

from audio_measures import System
from audio_peers import PEERS, run_peer
from audio_scenes import NAO_RATIOS, code_fingerprint, load_scene

from egonoise_node import paper
from egonoise_node.model import AudioModel
from egonoise_node.offline import denoise
from egonoise_node.settings import SuppressorSettings
from egonoise_node.training.calibration import calibrate
from selfnoise_common.arrays import Floats
from selfnoise_common.samples import Scene

CODE = code_fingerprint("**/*.py", "models/*")


def _heard(scene: Scene, motors: bool) -> Scene:
    return scene if motors else replace(scene, motors=None)


@cache
def _calibration(name: str, motors: bool) -> AudioModel:
    return AudioModel(robot=calibrate([_heard(load_scene(name, "train"), motors)], {}).robot)


def _ours(label: str, *, calibrated: bool = True, motors: bool = True, ratios: bool = False, **settings: Any) -> System:
    def enhance(name: str, scene: Scene) -> Floats:
        model = _calibration(name, motors) if calibrated else None
        return denoise(_heard(scene, motors), model, NAO_RATIOS if ratios else {}, SuppressorSettings(**settings))

    return System(label, f"selfnoise-{CODE}/{label}", enhance)


def _papers(method: str) -> System:
    @cache
    def model(name: str) -> paper.PaperModel:
        return paper.train([load_scene(name, "train")], {}, use_motors=method == "paper")

    return System(
        f"`--method {method}`", f"selfnoise-{CODE}/{method}", lambda name, scene: paper.suppress(scene, model(name), {})
    )


def _peer(label: str) -> System:
    return System(label, label.lower(), lambda name, scene: run_peer(label, scene.sound.samples))


UNPROCESSED = System("unprocessed", "unprocessed", lambda name, scene: scene.sound.samples)
SELFNOISE = _ours("selfnoise")
NO_MOTORS = _ours("without motor data", motors=False)
GENERAL = _ours("without calibration or motor data", calibrated=False, motors=False)
NO_NETWORK = _ours("without the network", network=False)
RATIOS_ONLY = _ours("with gear ratios, and no calibration", calibrated=False, ratios=True)
GENTLE = _ours("selfnoise, at most 10 dB", max_attenuation=10.0)
COMPARED = [UNPROCESSED, *map(_peer, PEERS), SELFNOISE]
PARTS = [SELFNOISE, NO_MOTORS, GENERAL, NO_NETWORK, _papers("paper"), _papers("audio-only")]
