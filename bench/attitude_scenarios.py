"""Attitude error with no model, beside the peers, on simulated motions.

python bench/attitude_scenarios.py
"""

from collections.abc import Iterator

import numpy as np
from attitude_errors import cell, total_and_tilt
from attitude_peers import PEERS
from audio_tables import print_table

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.evaluation import Reference
from dedrl_denoiser_node.simulation import SCENARIOS, ImuErrors, simulate
from dedrl_denoiser_node.training.runs import Run

SEEDS = range(1000, 1005)
RATES = 200, 100, 50, 286, 100  # Hz, one for each seed
SECONDS = 70
FILTERS = {"selfnoise": lambda imu: GyroDenoiser().process(imu).attitude, **PEERS}


def rows(rest: float, bias: float, scenarios: list[str]) -> Iterator[list[str]]:
    for scenario in scenarios:
        errors = {name: [] for name in FILTERS}
        for seed, rate in zip(SEEDS, RATES, strict=True):
            simulation = simulate(scenario, SECONDS, rate, ImuErrors.drawn(seed, bias), seed, rest)
            reference = Reference(Run(scenario, simulation.imu, simulation.truth))
            for name, estimate in FILTERS.items():
                errors[name].append(total_and_tilt(reference, estimate(simulation.imu)))
        worst = np.max(np.array(errors["selfnoise"])[:, 0] / np.array(errors["VQF"])[:, 0])
        yield [scenario, *map(cell, errors.values()), f"{worst:.2f}"]


def main() -> None:
    header, motions = ["", *FILTERS, "worst run against VQF"], [name for name in SCENARIOS if name != "calibration"]
    print_table("After 5 s of rest: total (tilt) error in degrees", header, rows(5, 0.005, motions))
    print_table("Moving from the first sample", header, rows(0, 0.005, motions[1:]))
    print_table("With a bias of about 3°/s on each axis", header, rows(5, 0.05, ["rest", "handheld"]))


if __name__ == "__main__":
    main()
