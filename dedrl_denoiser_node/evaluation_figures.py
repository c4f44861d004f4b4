"""The paper's Figures 2 and 3, for any set of estimates."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dedrl_denoiser_node.evaluation import AXES, DISTANCES, Errors
from selfnoise_common.files import replacing

_MOST_POINTS = 4000


def draw_errors(path: Path, title: str, estimates: Mapping[str, Errors]) -> None:
    """Roll, pitch and yaw error over time (Figure 2), above the relative yaw error by distance (Figure 3)."""
    figure = Figure(figsize=(11, 7), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplot_mosaic([list(AXES), ["relative"] * 3])
    relative, width = panels["relative"], 0.8 / len(estimates)
    for number, (name, errors) in enumerate(estimates.items()):
        colour, shown = f"C{number}", slice(None, None, 1 + len(errors.times) // _MOST_POINTS)
        for axis, values in zip(AXES, errors.absolute[shown].T, strict=True):
            panels[axis].plot(errors.times[shown], values, "-" if name == "raw" else "--", color=colour, label=name)
        if errors.relative:
            relative.boxplot(
                [np.abs(vectors[:, 2]) for vectors in errors.relative.values()],
                positions=np.arange(len(errors.relative)) + (number + 0.5) * width - 0.4,
                widths=0.8 * width,
                whis=(5, 95),
                showfliers=False,
                patch_artist=True,
                boxprops={"facecolor": colour},
                medianprops={"color": "black"},
            )
    # A raw gyro can be a hundred times worse than the rest, and would flatten them on a linear scale.
    for axis in AXES:
        panels[axis].set_yscale("symlog", linthresh=1)
        panels[axis].set(xlabel="time [s]", ylabel=f"{axis} error [°]")
    relative.set_yscale("symlog", linthresh=0.1)
    relative.set_xticks(range(len(DISTANCES)), [str(distance) for distance in DISTANCES])
    relative.set(xlabel="distance travelled [m]", ylabel="relative yaw error [°]", ylim=(0, None))
    for panel in panels.values():
        panel.grid(alpha=0.3)
        panel.yaxis.set_major_formatter("{x:g}")
    panels[AXES[0]].legend()
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
