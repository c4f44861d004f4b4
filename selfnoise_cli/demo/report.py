"""Before and after, in numbers, sound files and one figure."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from transforms3d.euler import quat2euler

from dedrl_denoiser_node.evaluation import Reference
from dedrl_denoiser_node.training.runs import Run
from egonoise_node.evaluation import decibels, si_sdr
from egonoise_node.evaluation_figure import plot_spectrograms
from selfnoise_cli.player.rehearsal import Heard
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.files import replacing
from selfnoise_common.recordings.writers import write_sound
from selfnoise_common.samples import Sound


@dataclass(frozen=True)
class Played:
    """What the nodes are given."""

    title: str
    run: Run | None
    imu_count: int  # the run's samples and the unusable ones
    sound: Sound | None
    speech: Floats | None  # the clean voice, where that is known


def outputs(folder: Path) -> list[Path]:
    return [folder / name for name in ("demo.png", "before.wav", "after.wav")]


def report(played: Played, heard: Heard, folder: Path) -> None:
    senses = [sense for sense in (played.run, played.sound) if sense]
    figure = Figure(figsize=(1 + 5.5 * len(senses), 4.6), layout="constrained")
    figure.suptitle(played.title, parse_math=False)
    grid = figure.add_gridspec(2, len(senses))
    written = outputs(folder)[: 3 if played.sound else 1]
    if played.run:
        _check_count("IMU", len(heard.attitudes), played.imu_count)
        _report_gyro(played.run, heard.attitudes[played.run.rows], figure.add_subplot(grid[:, 0]))
    if played.sound:
        _check_count("audio", len(heard.sound), len(played.sound.samples))
        _report_sound(played.sound, heard.sound, played.speech, [figure.add_subplot(grid[row, -1]) for row in (0, 1)])
        write_sound(written[1], [played.sound])
        write_sound(written[2], [replace(played.sound, samples=heard.sound)])
    with replacing(written[0]) as scratch:
        figure.savefig(scratch, dpi=90)
    print("Wrote", ", ".join(map(str, written)))


def _check_count(sense: str, heard: int, played: int) -> None:
    if heard != played:
        raise SelfnoiseError(f"{heard} of {played} {sense} samples came back: try a lower --speed")


def _report_gyro(run: Run, attitudes: Floats, axes: Any) -> None:
    if run.truth is None:
        print(f"Gyro: {len(attitudes)} attitudes; the recording has no ground truth to measure their error by")
        angles = np.degrees([quat2euler(attitude) for attitude in attitudes])
        axes.plot((run.imu.stamps - run.imu.stamps[0]) / 1e9, angles, label=["roll", "pitch", "yaw"])
        axes.set_ylabel("attitude [°]")
    else:
        reference = Reference(run)
        before, after = reference.open_loop(run.imu.rates), reference.attitude(attitudes)
        print(f"Gyro: attitude error {before.rms()['total']:.2f}° before, {after.rms()['total']:.2f}° after")
        for label, errors in (("raw gyro", before), ("gyro node", after)):
            axes.plot(errors.times, np.linalg.norm(errors.absolute, axis=1), label=label)
        axes.set_ylabel("attitude error [°]")
    axes.set_xlabel("time [s]")
    axes.legend()


def _report_sound(sound: Sound, after: Floats, speech: Floats | None, axes: Any) -> None:
    before = sound.samples
    if speech is None:
        print(f"Audio: {decibels(float(before @ before), float(after @ after)):.1f} dB quieter after")
    else:
        print(f"Audio: SI-SDR {si_sdr(speech, before):.1f} dB before, {si_sdr(speech, after):.1f} dB after")
    plot_spectrograms(axes, {"microphone": before, "audio node": after}, sound.rate)
