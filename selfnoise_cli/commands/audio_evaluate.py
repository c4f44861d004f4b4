"""`selfnoise audio evaluate`: mix a recording of noise with speech, suppress the noise, and measure what is left."""

import argparse
import logging
from dataclasses import astuple, replace
from itertools import count
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from egonoise_node import evaluation, stft
from egonoise_node.evaluation import EvaluationSettings, Mixture
from egonoise_node.evaluation_figure import draw_spectrograms
from egonoise_node.model import load_model
from egonoise_node.motors import parse_ratios
from egonoise_node.offline import denoise
from egonoise_node.settings import SuppressorSettings
from egonoise_node.training.voices import read_sounds
from selfnoise_cli.audio_options import add_ratio, check_lengths, refuse_changes
from selfnoise_cli.options import add_settings, read_settings
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings import Recording, open_recording
from selfnoise_common.recordings.writers import write_sound

_MEASURES = ("SDR [dB]", "SIR [dB]", "SAR [dB]", "SI-SDR [dB]", "ESTOI", "speech level [dB]")
_SOUNDS = ("speech", "before", "after")
_FIGURE = "spectrograms.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="the robot moving, with no speech; not the one trained on")
    parser.add_argument("--speech", type=Path, required=True, metavar="FOLDER", help="clean speech to mix with it")
    parser.add_argument("--model", type=Path, help="a file from selfnoise audio train (default: a general denoiser)")
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="for the figure and the sounds (default: a new one, evaluation-N)"
    )
    add_ratio(parser)
    for kind in (EvaluationSettings, SuppressorSettings, SceneSettings):
        add_settings(parser, kind)


def run(arguments: argparse.Namespace) -> None:
    settings, scene_settings = read_settings(arguments, EvaluationSettings), read_settings(arguments, SceneSettings)
    ratios, suppressor_settings = parse_ratios(arguments.ratio), read_settings(arguments, SuppressorSettings)
    model = load_model(arguments.model) if arguments.model else None
    if model and model.method != "default":
        refuse_changes(suppressor_settings, f"with a model of method {model.method}")
    recording = open_recording(arguments.recording)
    folder = _output_folder(arguments.out, recording, arguments.speech)
    check_lengths([recording], scene_settings, evaluation.check_length)
    scene = recording.scene(scene_settings)

    _warn_only_once()
    scores: list[list[tuple[float, ...]]] = []
    for mixture in evaluation.mixtures(scene, read_sounds(arguments.speech), stft.RATE, settings):
        before, after = mixture.scene.sound.samples, denoise(mixture.scene, model, ratios, suppressor_settings)
        if not scores:
            _write_example(folder, mixture, after)
        scores.append([astuple(evaluation.score(mixture, estimate)) for estimate in (before, after)])

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(f"{recording.name} at {settings.snr:+g} dB, mean of {len(scores)} mixture(s)")
    console.print(_table(np.mean(scores, axis=0)))
    console.print(f"Wrote the first mixture's spectrograms and sound to {folder}")


def _output_folder(chosen: Path | None, recording: Recording, speech: Path) -> Path:
    folder = chosen or next(path for number in count(1) if not (path := Path(f"evaluation-{number}")).exists())
    if folder.exists() and not folder.is_dir():
        raise SelfnoiseError(f"cannot write to {folder}: it is not a folder")
    if folder.resolve().is_relative_to(speech.resolve()):
        raise SelfnoiseError(f"cannot write to {folder}: its sounds would count as speech in {speech}; change --out")
    for name in _SOUNDS:
        recording.check_output(folder / f"{name}.wav")
    return folder


def _warn_only_once() -> None:
    """Every mixture has the same motor data, and so draws the same warnings."""
    first_records: dict[str, logging.LogRecord] = {}
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: first_records.setdefault(record.getMessage(), record) is record)


def _write_example(folder: Path, mixture: Mixture, after: Floats) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    sound = mixture.scene.sound
    sounds = dict(zip(_SOUNDS, (mixture.speech, sound.samples, after), strict=True))
    # Added speech can take the sum past full scale. One gain for all keeps their levels comparable.
    peak = max(1.0, *(np.abs(samples).max() for samples in sounds.values()))
    for name, samples in sounds.items():
        write_sound(folder / f"{name}.wav", [replace(sound, samples=samples / peak, subtype="FLOAT")])
    draw_spectrograms(folder / _FIGURE, sounds, sound.rate)


def _table(means: Floats) -> Table:
    table = Table("")
    for heading in ("before", "after"):
        table.add_column(heading, justify="right")
    for measure, values in zip(_MEASURES, means.T, strict=True):
        table.add_row(measure, *map(_cell, values))
    return table


def _cell(value: float) -> str:
    if np.isnan(value):
        return "too short"
    return f"over {evaluation.MAX_DECIBELS:g}" if value >= evaluation.MAX_DECIBELS else f"{value:.2f}"
