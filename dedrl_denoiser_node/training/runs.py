"""Recordings made ready for training or evaluation: SI units, rising stamps, and aligned truth."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from dedrl_denoiser_node.attitude.clock import CLOCK, jumps_back, tick
from dedrl_denoiser_node.attitude.geometry import Record
from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.settings import ACCELERATION_UNITS, RATE_UNITS, GyroSettings, ReadingSettings
from dedrl_denoiser_node.training.alignment import Alignment, align, clock_shift
from dedrl_denoiser_node.training.settings import SourceSettings
from dedrl_denoiser_node.training.stretches import rows_of, usable_rows
from selfnoise_common.arrays import Integers
from selfnoise_common.errors import RecordingError
from selfnoise_common.jit import kernel
from selfnoise_common.recordings import Recording
from selfnoise_common.samples import ImuSamples, Poses

DEFAULT_SOURCE, DEFAULT_READING = SourceSettings(), ReadingSettings()
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """One recording. `alignment` is what was found and already taken off `truth`."""

    name: str
    imu: ImuSamples
    truth: Poses | None
    alignment: Alignment | None = None
    rows: Integers | None = None  # the place of each sample in the recording, which may hold unusable ones too


def load_runs(
    recordings: Sequence[Recording],
    source: SourceSettings = DEFAULT_SOURCE,
    settings: ReadingSettings = DEFAULT_READING,
    labeled_fraction: float = 1.0,
) -> list[Run]:
    """Read recordings of one IMU. Truth past `labeled_fraction` of each is dropped before anything looks at it."""
    runs = []
    for recording in recordings:
        imu, truth = recording.imu(source.topic), recording.truth(source.truth_topic) if labeled_fraction else None
        try:
            imu, rows = _tidy(recording.name, imu, settings)
            truth = first_part(imu, truth, labeled_fraction) if truth else None
            runs.append(Run(recording.name, imu, truth, align(imu, truth) if truth and source.align else None, rows))
        except RecordingError as error:
            raise RecordingError(f"{recording.path}: {error}") from error
    # All are turned or none, or the model would be taught two frames. One that hardly moves borrows its mounting.
    mountings = [run.alignment.mounting for run in runs if run.alignment and run.alignment.remounted]
    for index, run in enumerate(runs):
        if run.alignment and run.truth:
            borrows = mountings and not run.alignment.measured
            alignment = replace(run.alignment, mounting=mountings[0]) if borrows else run.alignment
            runs[index] = replace(run, truth=alignment.apply(run.truth, remount=bool(mountings)))
    return runs


def first_part(imu: ImuSamples, truth: Poses, fraction: float) -> Poses | None:
    """The truth for the first `fraction` of the IMU's time."""
    if fraction == 1:
        return truth
    end = imu.stamps[0] + round(fraction * (imu.stamps[-1] - imu.stamps[0])) - clock_shift(imu, truth)
    kept = truth.stamps <= end
    return Poses(truth.stamps[kept], truth.attitudes[kept], truth.positions[kept]) if kept.sum() > 1 else None


def _tidy(name: str, imu: ImuSamples, settings: ReadingSettings) -> tuple[ImuSamples, Integers]:
    """Read the samples as the streaming class does, and pass on what it says of them."""
    denoiser = GyroDenoiser(None, GyroSettings(**asdict(settings)))
    denoiser.process(imu)
    for finding in denoiser.findings(recent=False, as_options=True):
        if finding.fatal or finding.code == "no_stamps":
            raise RecordingError(finding.message)
        if finding.code != "restarts":
            _log.warning("%s: %s", name, finding.message)
    if settings.constant_dt:
        stamps = imu.stamps[0] + np.round(np.arange(len(imu.stamps)) * settings.constant_dt * 1e9).astype(np.int64)
    else:
        stamps = _clock_times(np.ascontiguousarray(imu.stamps), np.zeros(1, CLOCK))
    if len(stamps) < len(imu.stamps):
        _log.warning("%s: time jumps back after %d samples, and only those are used", name, len(stamps))
    rates = imu.rates[: len(stamps)] * RATE_UNITS[settings.rate_unit]
    accelerations = imu.accelerations[: len(stamps)] * ACCELERATION_UNITS[settings.acceleration_unit]
    imu = ImuSamples(stamps, rates, accelerations, imu.frame)
    rows = usable_rows(imu)
    if len(rows) < 2:
        raise RecordingError("it has no two usable IMU samples")
    return rows_of(imu, rows), rows


@kernel
def _clock_times(stamps: Integers, clocks: Record) -> Integers:
    """The streaming clock's time at each sample, up to where time jumps back."""
    clock, times = clocks[0], stamps.copy()
    for index in range(len(stamps)):
        if jumps_back(clock, stamps[index]):
            return times[:index]
        tick(clock, stamps[index])
        times[index] = clock.newest + round(clock.lead * 1e9)
    return times
