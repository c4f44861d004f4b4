"""`selfnoise gyro evaluate`: raw and denoised attitude against the ground truth."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from dedrl_denoiser_node.evaluation import AXES, Errors, evaluate
from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.settings import ReadingSettings
from dedrl_denoiser_node.training.runs import load_runs
from dedrl_denoiser_node.training.settings import SourceSettings
from selfnoise_cli.options import add_settings, read_settings
from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.files import check_destination, replacing
from selfnoise_common.recordings import open_recording

_LEGEND = (
    "raw and denoised: the gyro's and the model's rates, integrated from the first true attitude.\n"
    "filtered: the default output, which also uses gravity and rest."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING", help="recordings with ground truth")
    parser.add_argument("--model", help="a model file, or euroc or tumvi (default: no model)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results as JSON")
    parser.add_argument("--figures", type=Path, metavar="FOLDER", help="also draw each recording's errors")
    for kind in (SourceSettings, ReadingSettings):
        add_settings(parser, kind)


def run(arguments: argparse.Namespace) -> None:
    settings = read_settings(arguments, ReadingSettings)
    model = None if arguments.model is None else load_model(arguments.model)
    recordings = [open_recording(path) for path in arguments.recordings]
    if arguments.json:
        check_destination(arguments.json)
        if model and arguments.json.resolve() == Path(arguments.model).resolve():
            raise SelfnoiseError(f"cannot write {arguments.json}: it is the model")
        for recording in recordings:
            recording.check_output(arguments.json)
    if arguments.figures:
        if arguments.figures.is_file():
            raise SelfnoiseError(f"cannot draw in {arguments.figures}: it is a file, not a folder")
        arguments.figures.mkdir(parents=True, exist_ok=True)

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    results: dict[str, dict[str, Errors]] = {}
    report: dict[str, Any] = {"model": arguments.model, "unit": "degrees", "recordings": {}}
    for each in load_runs(recordings, read_settings(arguments, SourceSettings), settings):
        name = f"{each.name}-{len(results) + 1}" if each.name in results else each.name
        results[name] = evaluate(each, model, settings.gravity_removed)
        report["recordings"][name] = {estimate: errors.summary() for estimate, errors in results[name].items()}
        if each.alignment:
            report["recordings"][name]["alignment"] = each.alignment.summary()
            console.print(f"{name}: {each.alignment}")
        console.print(_table(name, results[name]))
    report["mean"] = {
        estimate: float(np.mean([errors[estimate].rms()["total"] for errors in results.values()]))
        for estimate in results[name]
    }
    console.print(_LEGEND)
    console.print("Mean absolute error: " + ", ".join(f"{key} {value:.2f}°" for key, value in report["mean"].items()))

    if arguments.json:
        with replacing(arguments.json) as scratch:
            scratch.write_text(json.dumps(report, indent=2) + "\n")
    if arguments.figures:
        from dedrl_denoiser_node.evaluation_figures import draw_errors

        for name, estimates in results.items():
            draw_errors(arguments.figures / f"{name}.png", name, estimates)


def _table(name: str, estimates: dict[str, Errors]) -> Table:
    table = Table("error in degrees", title=name)
    for estimate in estimates:
        table.add_column(estimate, justify="right")
    summaries = [errors.summary() for errors in estimates.values()]
    for axis in ("total", *AXES):
        table.add_row(f"absolute, {axis}", *(f"{summary['absolute'][axis]:.2f}" for summary in summaries))
    table.add_section()
    for distance in summaries[0]["relative"]:
        cells = (summary["relative"][distance] for summary in summaries)
        texts = (f"{cell['total']['mean']:.2f} ({cell['yaw']['mean']:.2f})" for cell in cells)
        table.add_row(f"mean over {distance} m (yaw)", *texts)
    if not summaries[0]["relative"]:
        table.caption = "The path is too short for a relative error."
    return table
