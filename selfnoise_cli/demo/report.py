"""Before and after, in numbers, sound files and one figure."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from transforms3d.euler import quat2euler

from dedrl_denoiser_node.evaluation import Reference
from dedrl_denoiser_node.training.runs import load_runs
from egonoise_node.evaluation import decibels, si_sdr
from egonoise_node.evaluation_figure import plot_spectrograms
from selfnoise_cli.player.rehearsal import Heard
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.files import replacing
from selfnoise_common.recordings import Recording
from selfnoise_common.recordings.writers import write_sound


def report(recording: Recording, heard: Heard, speech: Floats | None, title: str, folder: Path) -> None:
    """`speech` is the clean voice, where that is known."""
    senses = [sense for sense in ("imu", "sound") if sense in recording.contents]
    figure = Figure(figsize=(1 + 5.5 * len(senses), 4.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.add_gridspec(2, len(senses))
    written = [folder / "demo.png"]
    if "imu" in senses:
        _report_gyro(recording, heard, figure.add_subplot(grid[:, 0]))
    if "sound" in senses:
        written += _report_sound(
            recording, heard, speech, [figure.add_subplot(grid[row, -1]) for row in (0, 1)], folder
        )
    with replacing(written[0]) as scratch:
        figure.savefig(scratch, dpi=90)
    print("Wrote", ", ".join(map(str, written)))


def _report_gyro(recording: Recording, heard: Heard, axes: Any) -> None:
    (run,) = load_runs([recording])
    _, _, rows = np.intersect1d(run.imu.stamps, heard.stamps, return_indices=True)
    if len(rows) < len(run.imu.stamps):
        raise SelfnoiseError(f"only {len(rows)} of {len(run.imu.stamps)} IMU samples came back: try a lower --speed")
    if run.truth is None:
        print(f"Gyro: {len(rows)} attitudes; the recording has no ground truth to measure their error by")
        angles = np.degrees([quat2euler(attitude) for attitude in heard.attitudes[rows]])
        axes.plot((run.imu.stamps - run.imu.stamps[0]) / 1e9, angles, label=["roll", "pitch", "yaw"])
        axes.set_ylabel("attitude [°]")
    else:
        reference = Reference(run)
        before, after = reference.open_loop(run.imu.rates), reference.attitude(heard.attitudes[rows])
        print(f"Gyro: attitude error {before.rms()['total']:.2f}° before, {after.rms()['total']:.2f}° after")
        for label, errors in (("raw gyro", before), ("gyro node", after)):
            axes.plot(errors.times, np.linalg.norm(errors.absolute, axis=1), label=label)
        axes.set_ylabel("attitude error [°]")
    axes.set_xlabel("time [s]")
    axes.legend()


def _report_sound(recording: Recording, heard: Heard, speech: Floats | None, axes: Any, folder: Path) -> list[Path]:
    sound = recording.scene().sound
    before, after = sound.samples, heard.sound
    if len(after) != len(before):
        raise SelfnoiseError(f"{len(after)} of {len(before)} audio samples came back: try a lower --speed")
    if speech is None:
        print(f"Audio: {decibels(float(before @ before), float(after @ after)):.1f} dB quieter after")
    else:
        print(f"Audio: SI-SDR {si_sdr(speech, before):.1f} dB before, {si_sdr(speech, after):.1f} dB after")
    plot_spectrograms(axes, {"microphone": before, "audio node": after}, sound.rate)
    paths = [folder / "before.wav", folder / "after.wav"]
    for path, samples in zip(paths, (before, after), strict=True):
        recording.check_output(path)
        write_sound(path, [replace(sound, samples=samples)])
    return paths
