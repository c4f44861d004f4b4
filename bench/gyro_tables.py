"""Open-loop error on the test sequences: our defaults, and the paper's Tables 1 and 2. Finished runs are cached.

python bench/gyro_tables.py [--baseline-steps N]
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gyro_baselines
import numpy as np
from audio_tables import print_table
from gyro_data import SPLITS, test_runs, training_runs
from results import cached, fingerprint

from dedrl_denoiser_node import network, training
from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.evaluation import Reference
from dedrl_denoiser_node.settings import GyroSettings
from dedrl_denoiser_node.training.runs import Run
from dedrl_denoiser_node.training.settings import TrainingSettings
from dedrl_denoiser_node.training.trainer import train
from selfnoise_common.arrays import Floats

SEEDS = (0, 1, 2)
METHODS = ("supervised", "mean-teacher", "dedrlssl")
BASELINE_SAMPLES = 2048
_MODULES = ("alignment", "learner", "linear", "losses", "policy", "stretches", "torch_network", "tracks", "trainer")
OUR_CODE = fingerprint(
    [Path(network.__file__), *(Path(training.__file__).with_name(f"{name}.py") for name in _MODULES)]
)
DEFAULTS = TrainingSettings()


def score(data_set: str, denoise: Callable[[Run], Floats]) -> list[list[float]]:
    """For each test sequence: the total, roll, pitch and yaw error."""
    return [list(Reference(run).open_loop(denoise(run)).rms().values()) for run in test_runs(data_set)]


def our_run(data_set: str, settings: TrainingSettings) -> Any:
    """The `test` errors of one training, and its best `validation` error."""

    def measure() -> dict[str, Any]:
        model = train(training_runs(data_set, settings.labeled_fraction), settings).model
        errors = score(data_set, lambda run: GyroDenoiser(model, GyroSettings(open_loop=True)).process(run.imu).rate)
        return {"test": errors, "validation": model.provenance["validation_error"]}

    return cached("gyro/" + "-".join(map(str, [data_set, *vars(settings).values(), OUR_CODE])), measure)


def ours(data_set: str, settings: TrainingSettings, part: str = "test") -> Floats:
    """A row for each seed."""
    return np.array([our_run(data_set, replace(settings, seed=seed))[part] for seed in SEEDS])


def baseline(name: str, data_set: str, fraction: float, steps: int) -> Floats:
    """(1, sequences, 4), in degrees."""

    def measure() -> list[list[float]]:
        model = gyro_baselines.Baseline(name, training_runs(data_set, fraction))
        list(model.training_steps(steps, BASELINE_SAMPLES))
        return score(data_set, model.denoise)

    code = fingerprint([Path(gyro_baselines.__file__)])
    return np.array([cached(f"gyro/{data_set}-{name}-{fraction}-{steps}-{code}", measure)])


def mean_and_spread(errors: Floats) -> str:
    """The mean total error, and its standard deviation over seeds."""
    means = errors[..., 0].mean(axis=1)
    return f"{means.mean():.2f}" + (f" ± {means.std(ddof=1):.2f}" if len(means) > 1 else "")


def headline_rows() -> Iterator[list[str]]:
    for data_set, fraction in [("euroc", 1.0), ("euroc", 0.5), ("euroc", 0.3), *((s, 1.0) for s in list(SPLITS)[1:])]:
        raw = np.array([score(data_set, lambda run: run.imu.rates)])
        errors = ours(data_set, replace(DEFAULTS, labeled_fraction=fraction))
        yield [data_set, f"{fraction:.0%}", mean_and_spread(raw), mean_and_spread(errors)]
    yield ["euroc, `--no-memory`", "100%", "", mean_and_spread(ours("euroc", replace(DEFAULTS, memory=False)))]


def paper_rows(fraction: float, steps: int) -> Iterator[list[str]]:
    for data_set in ("euroc", "tumvi"):
        columns = [baseline(name, data_set, fraction, steps) for name in gyro_baselines.NETWORKS]
        methods = [replace(DEFAULTS, method=name, labeled_fraction=fraction) for name in METHODS]
        columns += [ours(data_set, settings) for settings in methods]
        for row, name in enumerate(SPLITS[data_set][1]):
            yield [name, *(" / ".join(f"{x:.2f}" for x in errors[:, row, 1:].mean(axis=0)) for errors in columns)]
        yield [f"**{data_set}, total**", *map(mean_and_spread, columns)]
        validation = (ours(data_set, settings, "validation") for settings in methods)
        yield ["validation error", "", "", *(f"{e.mean():.3f} ± {e.std(ddof=1):.3f}" for e in validation)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline-steps", type=int, default=200, metavar="N")
    steps = parser.parse_args().baseline_steps
    print_table("Open-loop error in degrees", ["Data", "Labels", "Raw gyro", "Default training"], headline_rows())
    for fraction in (0.3, 0.5):
        title = (
            f"Tables 1 and 2 at {fraction:.0%} labels: roll / pitch / yaw in degrees. "
            f"DIM and DIG have one seed, and {steps} steps on {BASELINE_SAMPLES} samples of each sequence."
        )
        print_table(title, ["Sequence", *gyro_baselines.NETWORKS, *METHODS], paper_rows(fraction, steps))


if __name__ == "__main__":
    main()
