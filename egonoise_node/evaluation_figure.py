"""Spectrograms of a sound before and after suppression."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import signal

from selfnoise_common.arrays import Floats
from selfnoise_common.files import replacing

_FRAME_SECONDS = 0.064
_TOP = 8000.0  # Hz
_RANGE = 70.0  # dB
_MAX_COLUMNS = 2000


def plot_spectrograms(axes: Sequence[Axes], sounds: Mapping[str, Floats], rate: int) -> None:
    """Draw each sound under its title on one of `axes`, all on one scale, with one colour bar."""
    size = 2 * round(_FRAME_SECONDS * rate / 2)
    bins = round(min(_TOP / rate, 0.5) * size) + 1
    levels = [_levels(samples, rate, size, bins) for samples in sounds.values()]
    loudest = max(float(np.quantile(level, 0.9999)) for level in levels)
    for panel, (title, samples), level in zip(axes, sounds.items(), levels, strict=True):
        extent = (0.0, len(samples) / rate, 0.0, (bins - 1) * rate / size / 1000)
        image = panel.imshow(level, "magma", aspect="auto", origin="lower", extent=extent)
        image.set_clim(loudest - _RANGE, loudest)
        panel.set_title(title, loc="left", parse_math=False)
        panel.set_ylabel("frequency [kHz]")
    axes[-1].set_xlabel("time [s]")
    axes[-1].figure.colorbar(image, ax=list(axes), label="power [dB of full scale]")


def draw_spectrograms(path: Path, sounds: Mapping[str, Floats], rate: int) -> None:
    """Write a figure with the sounds one above another."""
    figure = Figure(figsize=(10, 0.5 + 2.3 * len(sounds)), layout="constrained")
    plot_spectrograms(list(figure.subplots(len(sounds), sharex=True, squeeze=False)[:, 0]), sounds, rate)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=120)


def _levels(samples: Floats, rate: int, size: int, bins: int) -> Floats:
    """(bins, columns) in dB. A long sound's frames overlap less, since the picture has no room for all."""
    hop = min(max(size // 4, len(samples) // _MAX_COLUMNS), size)
    padded = np.pad(samples.astype(np.float64), size // 2)
    power = signal.spectrogram(padded, rate, "hann", size, size - hop, detrend=False, scaling="spectrum")[2]
    levels: Floats = 10 * np.log10(power[:bins] + 1e-20)
    return levels
