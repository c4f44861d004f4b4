"""`selfnoise audio denoise`: write a recording's sound without its ego-noise."""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from egonoise_node.model import METHODS, AudioModel, load_model
from egonoise_node.motors import parse_ratios
from egonoise_node.offline import denoise_blocks
from egonoise_node.paper_model import PaperSettings
from egonoise_node.settings import SuppressorSettings
from selfnoise_cli.audio_options import add_ratio, check_lengths, refuse_changes
from selfnoise_cli.options import add_settings, read_settings
from selfnoise_common.errors import SelfnoiseError, SettingError
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings import Recording, open_recording
from selfnoise_common.recordings.writers import write_sound
from selfnoise_common.samples import Sound


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a bag, a folder with audio.wav and motors.csv, or a sound file")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a sound file, or a bag")
    parser.add_argument("--model", type=Path, help="a file from selfnoise audio train (default: a general denoiser)")
    parser.add_argument("--method", choices=METHODS, help="default: that of the model")
    add_ratio(parser)
    for kind in (SuppressorSettings, SceneSettings, PaperSettings):
        add_settings(parser, kind)


def run(arguments: argparse.Namespace) -> None:
    ratios, settings = parse_ratios(arguments.ratio), read_settings(arguments, SuppressorSettings)
    scene_settings, paper_settings = read_settings(arguments, SceneSettings), read_settings(arguments, PaperSettings)
    model = load_model(arguments.model) if arguments.model else AudioModel(arguments.method or "default")
    if arguments.method not in (None, model.method):
        raise SettingError(f"{arguments.model} was trained with --method {model.method}, not {arguments.method}")
    if arguments.model and arguments.out.exists() and arguments.out.samefile(arguments.model):
        raise SelfnoiseError(f"cannot write {arguments.out}: it is the model")
    if model.method == "audio-only" and (ratios or model.paper is None):
        raise SettingError("--method audio-only needs a --model, and takes no --ratio")
    recording = open_recording(arguments.recording)
    recording.check_output(arguments.out)
    sounds: Iterable[Sound]
    if model.method == "default":
        refuse_changes(paper_settings, f"with --method {model.method}")
        sounds = denoise_blocks(recording.scene_blocks(scene_settings), model, ratios, settings)
    else:
        refuse_changes(settings, f"with --method {model.method}")
        sounds = _by_the_paper(recording, scene_settings, model, ratios, paper_settings)
    write_sound(arguments.out, sounds)


def _by_the_paper(
    recording: Recording,
    scene_settings: SceneSettings,
    model: AudioModel,
    ratios: dict[str, float],
    settings: PaperSettings,
) -> Iterator[Sound]:
    """Lazy, so that the writer refuses a bad output name before the work starts."""
    from egonoise_node import paper  # here, since the default method needs no scipy

    check_lengths([recording], scene_settings, paper.check_length)
    scene = recording.scene(scene_settings)
    yield replace(scene.sound, samples=paper.suppress(scene, model.paper, ratios, settings))
