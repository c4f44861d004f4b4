"""`selfnoise audio train`: learn a robot's sound from recordings of it moving, with nobody speaking."""

import argparse
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from egonoise_node.model import METHODS, AudioModel
from egonoise_node.motors import parse_ratios
from egonoise_node.paper_model import PaperSettings
from egonoise_node.settings import TuningSettings
from selfnoise_cli.audio_options import add_ratio, check_lengths, refuse_changes
from selfnoise_cli.options import add_settings, read_settings
from selfnoise_common.errors import SettingError
from selfnoise_common.files import check_destination
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings import Recording, open_recording
from selfnoise_common.samples import Scene


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recordings", type=Path, nargs="+", metavar="RECORDING", help="the robot moving, with no speech"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the model file to write")
    parser.add_argument("--method", choices=METHODS, default="default")
    parser.add_argument("--speech", type=Path, metavar="FOLDER", help="clean speech, to fine-tune the network with")
    parser.add_argument("--figure", type=Path, metavar="FILE", help="the calibration's figure (default: MODEL.png)")
    add_ratio(parser)
    for kind in (SceneSettings, TuningSettings, PaperSettings):
        add_settings(parser, kind)


def run(arguments: argparse.Namespace) -> None:
    ratios = parse_ratios(arguments.ratio)
    if not arguments.speech:
        refuse_changes(read_settings(arguments, TuningSettings), "without --speech")
    recordings = [open_recording(path) for path in arguments.recordings]
    _check_output(arguments.out, recordings)
    train = _train_default if arguments.method == "default" else _train_paper
    train(arguments, recordings, ratios)


def _check_output(path: Path, recordings: list[Recording]) -> None:
    check_destination(path)
    for recording in recordings:
        recording.check_output(path)


def _provenance(recordings: list[Recording], scenes: list[Scene]) -> dict[str, object]:
    seconds = sum(len(scene.sound.samples) / scene.sound.rate for scene in scenes)
    return {"recordings": [recording.name for recording in recordings], "seconds": round(seconds, 2)}


def _train_default(arguments: argparse.Namespace, recordings: list[Recording], ratios: dict[str, float]) -> None:
    from egonoise_node.training import calibration
    from egonoise_node.training.calibration.report import draw_figure, print_report

    refuse_changes(read_settings(arguments, PaperSettings), "with --method default")
    scene_settings, steps = (
        read_settings(arguments, SceneSettings),
        read_settings(arguments, TuningSettings).tuning_steps,
    )
    figure = arguments.figure or arguments.out.with_name(arguments.out.name + ".png")
    _check_output(figure, recordings)
    if figure.suffix.lower() not in (".png", ".pdf", ".svg") or figure.resolve() == arguments.out.resolve():
        raise SettingError(f"cannot draw {figure}: it needs a name of its own, ending in .png, .pdf or .svg")
    if arguments.speech:  # first, so that a missing torch or folder is reported at once
        from egonoise_node.training.calibrated_examples import KnownRobot
        from egonoise_node.training.fine_tuning import fine_tune
        from egonoise_node.training.voices import Voices, read_sounds

        voices = Voices(read_sounds(arguments.speech))

    scenes = [recording.scene(scene_settings) for recording in recordings]
    found = calibration.calibrate(scenes, ratios)
    print_report(found)
    network, provenance = None, _provenance(recordings, scenes)
    if arguments.speech:
        with Progress(console=Console(stderr=True), transient=True) as progress:
            task = progress.add_task("Fine-tuning the network", total=steps)
            network = fine_tune(KnownRobot(scenes, found.robot), voices, steps, lambda: progress.advance(task))
        provenance |= {"speech_files": len(voices.utterances), "tuning_steps": steps}
    AudioModel("default", found.robot, network, provenance=provenance).save(arguments.out)
    draw_figure(found, figure)
    print(f"Wrote {arguments.out} and {figure}")


def _train_paper(arguments: argparse.Namespace, recordings: list[Recording], ratios: dict[str, float]) -> None:
    from egonoise_node import paper

    use_motors = arguments.method == "paper"
    for name in ("speech", "figure") if use_motors else ("speech", "figure", "ratio"):
        if getattr(arguments, name):
            raise SettingError(f"--{name} has no effect with --method {arguments.method}")
    scene_settings, settings = read_settings(arguments, SceneSettings), read_settings(arguments, PaperSettings)
    check_lengths(recordings, scene_settings, paper.check_length)
    scenes = [recording.scene(scene_settings) for recording in recordings]
    learned = paper.train(scenes, ratios, settings, use_motors)
    AudioModel(arguments.method, paper=learned, provenance=_provenance(recordings, scenes)).save(arguments.out)
    print(f"Wrote {arguments.out}: {len(learned.maps)} motors, {len(learned.residual_dictionary)} residual atoms")
