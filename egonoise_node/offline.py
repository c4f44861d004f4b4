"""Running any method over a recording."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from egonoise_node.model import AudioModel
from egonoise_node.motors import name_some
from egonoise_node.settings import SuppressorSettings
from egonoise_node.suppressor import DEFAULT_SETTINGS, Suppressor
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import RecordingError
from selfnoise_common.samples import MotorSamples, Scene, Sound

_log = logging.getLogger(__name__)


def denoise_blocks(
    blocks: Iterable[Sound | MotorSamples],
    model: AudioModel | None = None,
    ratios: Mapping[str, float] | None = None,
    settings: SuppressorSettings = DEFAULT_SETTINGS,
) -> Iterator[Sound]:
    """The default method over `Recording.scene_blocks`, in bounded memory. Each kind of finding is logged once."""
    suppressor, waiting, reported, logged = None, [], set(), set[str]()
    owed: list[Sound] = []  # the blocks that went in, until all of their samples have come out
    ready = np.zeros(0, np.float32)

    def finished(samples: Floats) -> Iterator[Sound]:
        nonlocal ready
        ready = np.concatenate([ready, samples])
        while owed and len(ready) >= (length := len(owed[0].samples)):
            yield replace(owed.pop(0), samples=ready[:length])
            ready = ready[length:]

    for block in blocks:
        if isinstance(block, MotorSamples):
            waiting.append(block)
            logged.update(name.casefold() for name in block.names)
            continue
        suppressor = suppressor or Suppressor(block.rate, model, ratios, settings)
        for motors in waiting:
            suppressor.add_motors(motors)
        waiting.clear()
        owed.append(block)
        yield from finished(suppressor.process(block.samples, block.time))
        for finding in suppressor.findings():
            if finding.fatal:
                raise RecordingError(finding.message)
            if finding.code not in reported:
                reported.add(finding.code)
                _log.warning(finding.message)
    if suppressor:
        yield from finished(suppressor.flush())
    if logged and (unused := [name for name in ratios or {} if name.casefold() not in logged]):
        _log.warning("the recording has no motor data for the ratio of %s", name_some(unused))


def denoise(
    scene: Scene,
    model: AudioModel | None = None,
    ratios: Mapping[str, float] | None = None,
    settings: SuppressorSettings = DEFAULT_SETTINGS,
) -> Floats:
    """The scene's sound without its ego-noise, by the model's method. `settings` are those of the default method."""
    if model and model.method != "default":
        from egonoise_node import paper  # here, since it loads scipy

        return paper.suppress(scene, model.paper, dict(ratios or {}))
    blocks: list[Sound | MotorSamples] = [scene.sound] if scene.motors is None else [scene.motors, scene.sound]
    return next(denoise_blocks(blocks, model, ratios, settings)).samples
