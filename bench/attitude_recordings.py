"""Attitude error on the test sequences beside the peers, how honest the covariance is, and wrong models.

SELFNOISE_DATA=... python bench/attitude_recordings.py
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from attitude_errors import cell, total_and_tilt
from attitude_peers import PEERS, vqf
from audio_tables import print_table
from gyro_data import test_runs, training_runs
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.evaluation import Reference
from dedrl_denoiser_node.model import Calibration, GyroModel, load_model
from dedrl_denoiser_node.settings import GyroSettings
from dedrl_denoiser_node.training.runs import Run
from dedrl_denoiser_node.training.self_calibration import self_calibrate
from dedrl_denoiser_node.training.stretches import Truth, seconds
from selfnoise_common.arrays import Floats
from selfnoise_common.samples import ImuSamples

TUMVI_SCALES = np.array([0.9436, 1.0941, 1.0159])  # the data set's own calibration


def ours(runs: list[Run], model: GyroModel | None) -> str:
    return cell([total_and_tilt(Reference(run), GyroDenoiser(model).process(run.imu).attitude) for run in runs])


def comparison(title: str, data_set: str, model: GyroModel | None) -> list[str]:
    """The peers get the model's constant calibration of both sensors."""
    runs, calibration = test_runs(data_set), model.calibration if model else Calibration()
    row = [title, ours(runs, model)]
    inputs = [
        ImuSamples(run.imu.stamps, calibration.rates(run.imu.rates), calibration.accelerations(run.imu.accelerations))
        for run in runs
    ]
    for peer in PEERS.values():
        row.append(cell([total_and_tilt(Reference(run), peer(imu)) for run, imu in zip(runs, inputs, strict=True)]))
    return row


def rates_and_covariance(name: str) -> list[str]:
    model, integrated, errors, sigmas = load_model(name), [], [], []
    for run in test_runs(name):
        reference, estimate = Reference(run), GyroDenoiser(model).process(run.imu)
        open_loop = GyroDenoiser(model, GyroSettings(open_loop=True)).process(run.imu)
        integrated.append([reference.open_loop(each.rate).rms()["total"] for each in (open_loop, estimate)])
        truth = Truth(run.truth)
        known = truth.known(run.imu.stamps)
        attitudes = Rotation.from_quat(estimate.attitude[known][:, [1, 2, 3, 0]])
        misfit = truth.attitudes(run.imu.stamps[known]) * attitudes.inv()
        _, _, z, w = misfit[0].as_quat()
        errors.append((Rotation.from_quat([0, 0, -z, w]) * misfit).as_rotvec())
        sigmas.append(np.sqrt(estimate.attitude_covariance[known, ::4]))
    error, sigma = np.concatenate(errors), np.concatenate(sigmas)
    inside = ", ".join(f"{share:.1%}" for share in np.mean(np.abs(error) < 3 * sigma, axis=0))
    width = ", ".join(f"{ratio:.1f}" for ratio in np.sqrt(np.mean(sigma**2, axis=0) / np.mean(error**2, axis=0)))
    return [name, *(f"{value:.2f}" for value in np.mean(integrated, axis=0)), inside, width]


def resampled(run: Run, rate: float) -> Run:
    times = seconds(run.imu.stamps, run.imu.stamps[0])
    grid = np.arange(0, times[-1], 1 / rate)

    def at_grid(values: Floats) -> Floats:
        return np.column_stack([np.interp(grid, times, column) for column in values.T])

    stamps = run.imu.stamps[0] + np.round(grid * 1e9).astype(np.int64)
    return replace(run, imu=ImuSamples(stamps, at_grid(run.imu.rates), at_grid(run.imu.accelerations)))


def wrong_models() -> Iterator[list[str]]:
    model = load_model("euroc")
    twice = 2 * model.calibration.gyro_bias
    streams = {
        "TUM-VI at 200 Hz": [resampled(run, 200) for run in test_runs("tumvi")],
        "EuRoC, bias negated": [replace(x, imu=replace(x.imu, rates=x.imu.rates - twice)) for x in test_runs("euroc")],
        "EuRoC at 400 Hz": [resampled(run, 400) for run in test_runs("euroc")],
    }
    for title, runs in streams.items():
        noticed = []
        for run in runs:
            denoiser = GyroDenoiser(model)
            denoiser.process(run.imu)
            status = denoiser.status()
            if not status.model_in_use:
                noticed.append(f"{(status.samples - status.faults['wrong_model']) / status.sample_rate:.0f}")
        yield [title, ours(runs, model), ours(runs, None), ", ".join(noticed) or "never"]


def main() -> None:
    learned, _ = self_calibrate([run.imu for run in training_runs("tumvi_raw", 0.0)])
    cases = [
        ("EuRoC, model `euroc`", "euroc", load_model("euroc")),
        ("TUM-VI, model `tumvi`", "tumvi", load_model("tumvi")),
        ("TUM-VI uncalibrated, trained without truth", "tumvi_raw", learned),
        ("EuRoC, no model", "euroc", None),
        ("TUM-VI, no model", "tumvi", None),
        ("TUM-VI uncalibrated, no model", "tumvi_raw", None),
        ("Fetch, no model", "fetch", None),
    ]
    print_table("Total (tilt) error in degrees", ["", "selfnoise", *PEERS], (comparison(*case) for case in cases))
    no_bias = {"motionBiasEstEnabled": False, "restBiasEstEnabled": False}
    errors = [total_and_tilt(Reference(run), vqf(run.imu, **no_bias)) for run in test_runs("tumvi")]
    print(f"\nVQF on TUM-VI with its bias estimation off: {cell(errors)}")
    scales = ", ".join(f"{error:+.2%}" for error in np.diag(learned.calibration.gyro_matrix) / TUMVI_SCALES - 1)
    print(f"\nErrors of the scales learned without truth: {scales}")
    header = ["Model", "Open loop", "Default rates", "Within 3σ (x, y, heading)", "RMS σ over RMS error"]
    print_table(
        "Rates, integrated, and the attitude's covariance", header, map(rates_and_covariance, ("euroc", "tumvi"))
    )
    print_table("The model `euroc` on other streams", ["", "With it", "With none", "Dropped after (s)"], wrong_models())


if __name__ == "__main__":
    main()
