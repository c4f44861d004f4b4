"""Telling the user what a calibration found."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table
from rich.text import Text

from egonoise_node.motors import name_some
from egonoise_node.noise_model.robot import Motor
from egonoise_node.stft import CENTRE_LAG, FRAME, HOP, RATE
from egonoise_node.training.calibration.procedure import Calibration, Heard
from selfnoise_common.files import replacing

_MOST_DRAWN = 6  # motors
_ENOUGH = 8  # harmonics, to be sure of their spacing


def _describe_map(motor: Motor, heard: Heard) -> str:
    if not (heard.harmonics or heard.given):
        return ""
    if motor.throttle:
        return f"{motor.slope:.4g} × command {'−' if motor.offset < 0 else '+'} {abs(motor.offset):.4g}"
    return f"{motor.slope:.4g} per rad/s\nratio {motor.frequency_map.ratio:.4g}" + (" (given)" if heard.given else "")


def _describe_sound(heard: Heard) -> str:
    if heard.speeds is None:
        return "did not move"
    if count := len(heard.harmonics):
        return f"{count} harmonic{'s' if count > 1 else ''}"
    return "broadband" if heard.audible else "not audible"


def print_report(calibration: Calibration, console: Console | None = None) -> None:
    """Print which motors are audible, their frequency maps and the lag."""
    console, robot = console or Console(highlight=False), calibration.robot
    level = 10 * np.log10(robot.mean_spectrum.mean())
    console.print(f"Heard {calibration.duration:.1f} s of noise at {level:.0f} dB of full scale.")
    if not robot.motors:
        console.print(f"Learned its spectrum and {len(robot.whole_dictionary)} atoms, without motor data.")
        return
    table = Table("motor", "speeds heard", "sound", "fundamental [Hz]", "power", box=None, pad_edge=False)
    for motor, heard in zip(robot.motors, calibration.heard, strict=True):
        unit = "" if motor.throttle else " rad/s"
        low, high = (f"{float(f'{speed:.3g}'):g}" for speed in heard.speeds or (0, 0))
        speeds, share = (f"{low} to {high}{unit}", f"{heard.share:.0%}") if heard.speeds else ("", "")
        table.add_row(Text(motor.name), speeds, _describe_sound(heard), _describe_map(motor, heard), share)
    console.print(table)
    pairs = zip(robot.motors, calibration.heard, strict=True)
    if vague := [m.name for m, heard in pairs if not heard.given and 0 < len(heard.harmonics) < _ENOUGH]:
        console.print(Text(f"Few harmonics of {name_some(vague)} are heard, so the true fundamental may be lower."))
    console.print(f"The sound lags the log by {robot.lag * 1000:.0f} ms.")
    console.print(f"The speeds predict {calibration.explained:.0%} of the changes in loudness.")


def draw_figure(calibration: Calibration, path: Path) -> None:
    """Draw the start of the spectrogram twice: as it is, and under the harmonics that the log predicts."""
    levels = 10 * np.log10(calibration.power.T)
    times = (FRAME + HOP * np.arange(len(calibration.power))) / RATE - CENTRE_LAG
    pairs = [pair for pair in zip(calibration.robot.motors, calibration.heard, strict=True) if pair[1].harmonics]
    drawn = sorted(pairs, key=lambda pair: -pair[1].share)[:_MOST_DRAWN]
    highest = max((float(heard.fundamentals.max()) * heard.harmonics[-1] for _, heard in drawn), default=RATE)

    figure = Figure(figsize=(12, 7 if drawn else 4), layout="constrained")
    panels = figure.subplots(2 if drawn else 1, sharex=True, squeeze=False)[:, 0]
    low, high = np.quantile(levels, [0.1, 0.999])
    extent = (times[0], times[-1], 0, RATE / 2)
    for panel, colours in zip(panels, ("magma", "gray_r"), strict=False):
        panel.imshow(levels, colours, origin="lower", aspect="auto", extent=extent, vmin=low, vmax=high)
        panel.set(ylabel="frequency [Hz]", ylim=(0, min(max(1.2 * highest, 1000), RATE / 2)))
    panels[0].set_title("The robot's noise" + ("" if drawn else " (no harmonics follow a motor log)"))
    panels[-1].set_xlabel("time [s]")
    if drawn:
        handles = []
        for index, (_, heard) in enumerate(drawn):
            tracks = np.outer(np.where(heard.fundamentals > 0, heard.fundamentals, np.nan), heard.harmonics)
            style = {"linewidth": 0.4 + 0.6 * heard.share, "alpha": 0.35 + 0.6 * heard.share}
            handles.append(panels[1].plot(times, tracks, color=f"C{(index + 3) % 6}", **style)[0])
        panels[1].set_title("Harmonics predicted from the motor log")
        legend = panels[1].legend(handles, [motor.name for motor, _ in drawn], loc="upper right", ncols=3)
        for text, line in zip(legend.get_texts(), legend.get_lines(), strict=True):
            text.set_parse_math(False)
            line.set(linewidth=2, alpha=1)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)
