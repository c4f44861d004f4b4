import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.evaluation import DISTANCES, Reference, evaluate
from dedrl_denoiser_node.model import SHIPPED, load_model
from dedrl_denoiser_node.simulation import ImuErrors, simulate
from dedrl_denoiser_node.training.runs import Run, load_runs
from selfnoise_cli.main import main
from selfnoise_common.recordings import open_recording
from selfnoise_common.samples import ImuSamples, Poses

BIAS = np.array([0.03, -0.02, 0.05])


def write_recording(folder, imu, truth=None):
    tables = {"imu0": (imu.stamps, np.c_[imu.rates, imu.accelerations], "wx,wy,wz,ax,ay,az")}
    if truth:
        tables["mocap0"] = truth.stamps, np.c_[truth.positions, truth.attitudes], "px,py,pz,qw,qx,qy,qz"
    for name, (stamps, values, header) in tables.items():
        (folder / "mav0" / name).mkdir(parents=True)
        rows = (",".join(map(str, [stamp, *row])) for stamp, row in zip(stamps, values, strict=True))
        (folder / "mav0" / name / "data.csv").write_text("\n".join([f"#timestamp [ns],{header}", *rows]) + "\n")
    return str(folder)


@pytest.fixture(scope="module")
def simulation():
    return simulate(seconds=40, rate=100, errors=ImuErrors(gyro_bias=BIAS))


def test_a_steady_drift_has_the_errors_of_the_closed_form():
    times = np.arange(6001) / 100
    stamps, zeros = (times * 1e9).round().astype(np.int64), np.zeros((len(times), 3))
    on_its_side = Rotation.from_euler("y", -90, degrees=True).as_quat()[[3, 0, 1, 2]]  # the body's x is up
    truth = Poses(stamps, np.tile(on_its_side, (len(times), 1)), times[:, None] * [2.0, 0, 0])
    errors = Reference(Run("line", ImuSamples(stamps, zeros, zeros), truth)).open_loop(zeros + np.radians([0.5, 0, 0]))
    drift = 0.5 * 60 / np.sqrt(3)
    assert errors.rms() == pytest.approx({"total": drift, "roll": 0, "pitch": 0, "yaw": drift}, abs=0.01)
    for distance in DISTANCES:
        assert errors.summary()["relative"][str(distance)]["yaw"]["mean"] == pytest.approx(distance / 4, abs=0.06)


def test_gaps_in_the_truth_and_the_first_heading_do_not_count(simulation):
    truth, seen = simulation.truth, np.arange(4000) % 1000 < 700
    gappy = Poses(truth.stamps[seen], truth.attitudes[seen], truth.positions[seen])
    reference = Reference(Run("gaps", simulation.imu, gappy))
    turned = Rotation.from_euler("z", 2.0) * Rotation.from_quat(truth.attitudes[:, [1, 2, 3, 0]])
    assert reference.open_loop(simulation.rates).rms()["total"] < 0.01
    assert reference.attitude(turned.as_quat()[:, [3, 0, 1, 2]]).rms()["total"] < 1e-6


def test_train_and_evaluate_on_a_faulty_recording_in_other_units(simulation, tmp_path, capsys):
    rates, stamps = np.degrees(simulation.imu.rates), simulation.imu.stamps.copy()
    rates[700], stamps[900], stamps[1200] = np.nan, stamps[899], 0
    mounted = Rotation.from_quat(simulation.truth.attitudes[:, [1, 2, 3, 0]]) * Rotation.from_euler("x", np.pi / 2)
    truth = Poses(simulation.truth.stamps + 30_000_000, mounted.as_quat()[:, [3, 0, 1, 2]], simulation.truth.positions)
    folder = write_recording(tmp_path / "[red]$x^$", replace(simulation.imu, stamps=stamps, rates=rates), truth)
    model, report = tmp_path / "model", tmp_path / "report.json"

    assert main(["gyro", "train", folder, "--out", str(model)]) == 1
    assert "--rate-unit" in capsys.readouterr().err
    assert main(["gyro", "train", folder, "--out", str(model), "--steps", "10", "--rate-unit", "deg/s"]) == 0
    printed = capsys.readouterr().out
    found = re.search(r"\[red\]\$x\^\$: .* ([\d.]+) ms late, and its mounting rotation is ([\d.]+)°", printed)
    assert list(map(float, found.groups())) == pytest.approx([30, 90], abs=0.3)
    assert "raw gyro" in printed
    assert list(tmp_path.glob("model*")) == [model]
    np.testing.assert_allclose(load_model(str(model)).calibration.gyro_bias, BIAS, atol=3e-4)

    outputs = ["--json", str(report), "--figures", str(tmp_path / "figures")]
    assert main(["gyro", "evaluate", folder, "--model", str(model), "--rate-unit", "deg/s", *outputs]) == 0
    means = json.loads(report.read_text())["mean"]
    assert means["raw"] > 30
    assert means["denoised"] < 0.5
    assert (tmp_path / "figures/[red]$x^$.png").stat().st_size > 10_000


def test_a_still_recording_borrows_the_mounting_of_a_moving_one(simulation, tmp_path):
    still, recordings = simulate("rest", seconds=5), []
    for name, each in ("still", still), ("moving", simulation):
        mounted = Rotation.from_quat(each.truth.attitudes[:, [1, 2, 3, 0]]) * Rotation.from_euler("y", 2.0)
        write_recording(tmp_path / name, each.imu, replace(each.truth, attitudes=mounted.as_quat()[:, [3, 0, 1, 2]]))
        recordings.append(open_recording(tmp_path / name))
    assert abs(load_runs(recordings)[0].truth.attitudes[0] @ still.truth.attitudes[0]) > np.cos(np.radians(0.1))


def test_without_truth_evaluation_is_refused_and_training_calibrates(tmp_path, capsys):
    imu = simulate("calibration", seconds=60, rate=50, errors=ImuErrors(gyro_bias=BIAS)).imu
    folder, model = write_recording(tmp_path / "plain", imu), str(tmp_path / "model")
    assert main(["gyro", "evaluate", folder]) == 1
    assert "no ground truth" in capsys.readouterr().err
    assert main(["gyro", "train", folder, "--out", f"{folder}/mav0/imu0/data.csv"]) == 1
    assert main(["gyro", "train", folder, "--out", model]) == 0
    np.testing.assert_allclose(load_model(model).calibration.gyro_bias, BIAS, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "sequence", "limit"), [("euroc", "euroc/V1_03_difficult", 2.5), ("tumvi", "tumvi/room4", 1.5)]
)
def test_the_shipped_models_work_on_sequences_that_they_have_not_seen(data, name, sequence, limit):
    (run,) = load_runs([open_recording(data / f"{sequence}.zip")])
    model = load_model(name)
    assert run.name not in model.provenance["recordings"]
    assert evaluate(run, model)["denoised"].rms()["total"] < limit
    assert (SHIPPED / f"{name}.safetensors").stat().st_size < 1e6
