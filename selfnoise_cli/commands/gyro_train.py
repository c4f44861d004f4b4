"""`selfnoise gyro train`: learn a model from recordings, with or without ground truth."""

import argparse
import math
from pathlib import Path

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from dedrl_denoiser_node.settings import ReadingSettings
from dedrl_denoiser_node.training.runs import Run, load_runs
from dedrl_denoiser_node.training.settings import SourceSettings, TrainingSettings
from selfnoise_cli.options import add_settings, read_settings
from selfnoise_common.files import check_destination
from selfnoise_common.recordings import open_recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING", help="recordings of one IMU")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the model file to write")
    for kind in (TrainingSettings, SourceSettings, ReadingSettings):
        add_settings(parser, kind)


def run(arguments: argparse.Namespace) -> None:
    settings, source = read_settings(arguments, TrainingSettings), read_settings(arguments, SourceSettings)
    check_destination(arguments.out)
    recordings = [open_recording(path) for path in arguments.recordings]
    for recording in recordings:
        recording.check_output(arguments.out)
    runs = load_runs(recordings, source, read_settings(arguments, ReadingSettings), settings.labeled_fraction)
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    for each in runs:
        console.print(f"{each.name}: {each.alignment or ('labelled' if each.truth else 'unlabelled')}")
    if any(each.truth for each in runs):
        _train_on_truth(runs, settings, arguments.out, console)
    else:
        _train_without_truth(runs, arguments.out, console)
    console.print(f"Wrote {arguments.out}")


def _train_without_truth(runs: list[Run], out: Path, console: Console) -> None:
    from dedrl_denoiser_node.training.self_calibration import self_calibrate

    console.print("There is no ground truth, so the gyro is calibrated from gravity and rest.")
    model, lines = self_calibrate([each.imu for each in runs])
    console.print(*lines, sep="\n")
    model.provenance["recordings"] = [each.name for each in runs]
    model.save(out)


def _train_on_truth(runs: list[Run], settings: TrainingSettings, out: Path, console: Console) -> None:
    from dedrl_denoiser_node.training.trainer import train

    checkpoint = out.with_name(out.name + ".checkpoint")
    with Progress(console=console) as progress:
        task = progress.add_task(settings.method, total=settings.steps)

        def show(step: int, error: float) -> None:
            text = f"{settings.method}, step {step}" + (
                f": best validation error {error:.3f}" if error < math.inf else ""
            )
            progress.update(task, completed=step, description=text)
            if not console.is_terminal and step % max(settings.steps // 4, 1) == 0 and step < settings.steps:
                console.print(text)

        training = train(runs, settings, checkpoint, show)
    if training.resumed_at:
        console.print(f"Resumed from step {training.resumed_at}.")
    table = Table("", title="Mean error on held-out truth, in degrees")
    for span in training.errors[training.chosen]:
        table.add_column(f"after {span:g} s", justify="right")
    for name, errors in training.errors.items():
        table.add_row(name, *(f"{error:.3f}" for error in errors.values()))
    console.print(table)
    console.print(f"Kept: {training.chosen}.")
    training.model.save(out)
    checkpoint.unlink(missing_ok=True)
