"""`selfnoise gyro denoise`, and the filter on real recordings."""

from dataclasses import replace

import numpy as np
import pytest

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.evaluation import Reference
from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.simulation import simulate
from dedrl_denoiser_node.training.runs import Run
from selfnoise_common.recordings import open_recording


def write_imu(path, imu):
    readings = np.column_stack([imu.rates, imu.accelerations]).tolist()
    lines = (",".join(map(repr, [stamp, *row])) for stamp, row in zip(imu.stamps.tolist(), readings, strict=True))
    path.write_text("\n".join(["#timestamp [ns],wx,wy,wz,ax,ay,az", *lines, ""]))
    return path


def test_the_command_writes_what_the_class_gives_and_warns_of_faults(command, tmp_path):
    imu = simulate(seconds=10).imu
    imu.rates[100] = np.nan
    result = command("gyro", "denoise", write_imu(tmp_path / "in.csv", imu), "--out", tmp_path / "out.csv")
    estimate = GyroDenoiser().process(imu)
    written = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(written[:, 1:], np.column_stack([estimate.rate, estimate.attitude]), atol=1e-10)
    assert result.stderr.count("\n") == 1
    assert "NaN" in result.stderr


def test_wrong_units_fail_in_one_line_and_leave_the_earlier_file(command, tmp_path):
    imu, out = simulate(seconds=10).imu, tmp_path / "out.csv"
    out.write_text("earlier")
    source = write_imu(tmp_path / "in.csv", replace(imu, rates=np.degrees(imu.rates)))
    result = command("gyro", "denoise", source, "--out", out, check=False)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "--rate-unit" in result.stderr
    assert out.read_text() == "earlier"


@pytest.fixture(scope="module")
def runs(data):
    recordings = {
        "euroc": open_recording(data / "euroc/V1_02_medium.zip"),
        "tumvi": open_recording(data / "tumvi/room5.zip"),
    }
    return {name: Run(name, recording.imu(), recording.truth()) for name, recording in recordings.items()}


@pytest.mark.parametrize(
    ("stream", "model", "limit"),
    [("euroc", "euroc", 1.2), ("euroc", None, 5), ("tumvi", "tumvi", 1), ("tumvi", None, 1.5), ("tumvi", "euroc", 1.5)],
)
def test_real_recordings(runs, stream, model, limit):
    denoiser = GyroDenoiser(model and load_model(model))
    assert Reference(runs[stream]).attitude(denoiser.process(runs[stream].imu).attitude).rms()["total"] < limit
    assert [x.code for x in denoiser.findings(recent=False)] == ([] if model in (stream, None) else ["wrong_model"])


def test_the_euroc_model_is_judged_by_the_data_and_not_by_the_rate(runs):
    model, imu = load_model("euroc"), runs["euroc"].imu
    negated = replace(imu, rates=imu.rates - 2 * model.calibration.gyro_bias)
    rates, accelerations = (x[:16000].reshape(-1, 4, 3).mean(axis=1) for x in (imu.rates, imu.accelerations))
    slower = replace(imu, stamps=imu.stamps[:16000:4], rates=rates, accelerations=accelerations)
    for stream, fits in ((negated, False), (slower, True)):
        denoiser = GyroDenoiser(model)
        denoiser.process(stream)
        assert denoiser.status().model_in_use == fits
