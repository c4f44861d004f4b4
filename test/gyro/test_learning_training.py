from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.evaluation import evaluate
from dedrl_denoiser_node.network import CHANNELS
from dedrl_denoiser_node.simulation import ImuErrors, simulate
from dedrl_denoiser_node.training import policy
from dedrl_denoiser_node.training.learner import TEACHER_MOMENTUM, Learner
from dedrl_denoiser_node.training.linear import fit_linear
from dedrl_denoiser_node.training.losses import Batch
from dedrl_denoiser_node.training.network_fit import fit_network
from dedrl_denoiser_node.training.runs import Run, first_part
from dedrl_denoiser_node.training.settings import TrainingSettings
from dedrl_denoiser_node.training.stretches import rows_of
from dedrl_denoiser_node.training.tracks import SPANS, make_tracks
from dedrl_denoiser_node.training.trainer import LINEAR, NETWORK, RAW, choose, train
from selfnoise_common.errors import ModelError, RecordingError
from selfnoise_common.samples import Poses

MATRIX = np.array([[1.06, 0.01, -0.005], [0.004, 0.92, 0.01], [-0.01, 0.003, 1.02]])
ERRORS = ImuErrors(gyro_bias=np.array([0.03, -0.02, 0.08]), gyro_matrix=MATRIX)
CPU = torch.device("cpu")


def make_run(seed=0, extra_bias=0.0, **options):
    errors = replace(ERRORS, gyro_bias=ERRORS.gyro_bias + extra_bias)
    simulation = simulate(**{"seconds": 40, "rate": 100, "errors": errors, "seed": seed} | options)
    return Run(f"run{seed}", simulation.imu, simulation.truth)


def tracks_of(*runs):
    return make_tracks([(run.imu, run.truth) for run in runs])


def assert_calibrated(fit, tolerance=1e-3):
    np.testing.assert_allclose(fit.matrix @ MATRIX, np.eye(3), atol=tolerance)
    np.testing.assert_allclose(fit.zero_rate, ERRORS.gyro_bias, atol=tolerance / 3)


@pytest.fixture(scope="module")
def run():
    return make_run()


@pytest.fixture(scope="module")
def tracks(run):
    return tracks_of(run, replace(make_run(1), truth=None))


@pytest.fixture(scope="module")
def linear(tracks):
    return fit_linear(tracks)


@pytest.mark.parametrize(("rate", "tolerance"), [(10, 5e-3), (83, 1e-3), (1000, 1e-3)])
def test_the_linear_fit_finds_the_errors_at_any_rate(rate, tolerance):
    assert_calibrated(fit_linear(tracks_of(make_run(rate=rate))), tolerance)


def test_gaps_and_uneven_steps_do_not_bend_the_fit(run):
    index = np.arange(len(run.imu.stamps))
    felt = (np.random.default_rng(0).random(len(index)) > 0.1) & ((index < 1500) | (index > 1600))
    seen = index % 500 > 150
    truth = Poses(run.truth.stamps[seen], run.truth.attitudes[seen], run.truth.positions[seen])
    assert_calibrated(fit_linear(make_tracks([(rows_of(run.imu, felt), truth)])), 2e-3)


def test_axes_that_never_turn_are_left_alone():
    simulation = simulate("circling", seconds=40, rate=100)
    level = simulation.truth.attitudes * [1, 0, 0, 1]  # as wheel odometry reports it
    fit = fit_linear(make_tracks([(simulation.imu, replace(simulation.truth, attitudes=level))]))
    np.testing.assert_allclose(fit.matrix, np.eye(3), atol=0.02)


def test_the_loss_s_increments_equal_those_of_eq_3(run, tracks, linear):
    track, batch = tracks[0], Batch.of(tracks[:1], linear, CPU)
    corrections = np.random.default_rng(0).normal(0.002, 0.002, (len(track.ends), 3))
    held = np.r_[np.zeros((1, 3)), corrections][np.searchsorted(track.ends, np.arange(len(run.imu.stamps)), "right")]
    rates, turns = linear.rates(track) + held, batch.turns(torch.tensor(corrections[None]).float())[0]
    truth = Rotation.from_quat(run.truth.attitudes[:, [1, 2, 3, 0]])
    for index, span in enumerate(SPANS[:3]):
        first, last = track.ends[[70, 70 + span]]
        attitude = truth[first]
        for turn in Rotation.from_rotvec((rates[first:last] + rates[first + 1 : last + 1]) / 2 * 0.01):
            attitude = attitude * turn
        residual = batch.errors[0, 70, index] + turns[70 + span] - turns[70]
        assert float(residual.norm()) == pytest.approx((attitude.inv() * truth[last]).magnitude(), rel=0.01)


def test_the_labelled_fraction_includes_validation(run):
    (track,) = make_tracks([(run.imu, first_part(run.imu, run.truth, 0.5))])
    assert np.flatnonzero(track.training)[-1] + 1 == np.flatnonzero(track.validation)[0]
    assert np.flatnonzero(track.validation)[-1] == pytest.approx(200, abs=2)
    assert len(track.ends) == 399


def test_the_policy_finds_the_best_action_of_each_state():
    torch.manual_seed(0)
    agent, generator = policy.Policy(), torch.Generator().manual_seed(0)
    optimiser = torch.optim.Adam(agent.parameters(), 0.01)
    states, best = 2 * torch.eye(CHANNELS)[:2], torch.tensor([[0.6, -0.4], [-0.5, 0.3]])
    for step in range(1200):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / 1200)
        action = agent.act(states[step % 2], generator)
        error = 0.3 + 0.3 * float((action - best[step % 2]).square().sum())
        agent.reinforce(optimiser, states[step % 2], action, policy.reward_of(error))
    np.testing.assert_allclose(agent(states).detach(), best, atol=0.2)


def test_the_paper_s_mappings_and_reward():
    assert policy.noise_of(torch.tensor([30.0, -30.0])) == pytest.approx((10**0.5, np.exp(-1)))
    assert [policy.reward_of(error) for error in (0.4, 1.5, np.nan)] == [-0.4, -3, -3]


@pytest.mark.parametrize("method", ["supervised", "mean-teacher", "dedrlssl"])
def test_what_each_method_uses(tracks, linear, method):
    def trained(batch, steps):
        learner = Learner(batch, linear.spread, TrainingSettings(method=method, steps=10))
        for _ in range(steps):
            learner.step()
        return learner

    batch = Batch.of(tracks, linear, CPU)
    other_unlabelled = replace(batch, frames=batch.frames * torch.tensor([1, 2])[:, None, None])
    for steps, differs in (2, False), (4, method != "supervised"):
        first, second = trained(batch, steps), trained(other_unlabelled, steps)
        assert torch.equal(first.student.output_weight, second.student.output_weight) != differs
        assert bool(first.policy.heads.weight.any()) == (method == "dedrlssl")
    if method != "supervised":
        mixed = torch.lerp(first.student.output_weight, trained(batch, 3).teacher.output_weight, TEACHER_MOMENTUM)
        torch.testing.assert_close(first.teacher.output_weight, mixed)


def test_training_repeats_and_resumes_exactly(tracks, linear, tmp_path, caplog):
    def fit(checkpoint=None, stop=0, seed=3):
        def progress(step, error):
            if step == stop:
                raise KeyboardInterrupt

        settings = TrainingSettings(method="dedrlssl", steps=30, seed=seed)
        result = fit_network(tracks, linear, settings, checkpoint, progress)
        return result.resumed_at, b"".join(tensor.tobytes() for tensor in result.weights.to_tensors().values())

    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    _, expected = fit(whole)
    with pytest.raises(KeyboardInterrupt):
        fit(resumed, stop=23)
    assert fit(resumed) == (20, expected)
    assert resumed.read_bytes() == whole.read_bytes()
    start, other = fit(resumed, seed=4)
    assert (start, other == expected) == (0, False)
    assert "starts afresh" in caplog.text
    resumed.write_text("something else")
    with pytest.raises(ModelError, match="cannot resume"):
        fit(resumed)


def test_the_network_finds_the_bias_of_a_run_that_it_has_not_seen():
    biases = np.random.default_rng(0).normal(0, 0.003, (5, 3))
    *runs, unseen = (make_run(seed, bias, rate=50) for seed, bias in enumerate(biases))
    training = train(runs, TrainingSettings(steps=60))
    linear_only = replace(training.model, network=None)
    errors = [evaluate(unseen, model)["denoised"].rms()["total"] for model in (training.model, linear_only)]
    assert training.chosen == NETWORK
    assert errors[0] < errors[1] / 4


def test_a_candidate_that_is_worse_is_not_chosen():
    def errors(linear, network):
        return {RAW: {1.0: 1.0}, LINEAR: {1.0: linear}, NETWORK: {1.0: network}}

    assert choose(errors(0.5, 0.2), 0.4) == NETWORK
    assert choose(errors(0.5, 0.49), 0.98) == LINEAR
    assert choose(errors(2.0, 1.2), 0.6) == RAW


def test_a_gyro_whose_errors_vanish_in_the_held_out_part_is_left_alone(caplog):
    simulation = simulate(seconds=40, rate=50)
    rates = simulation.rates + 0.02 * (np.arange(2000) < 1650)[:, None]
    training = train(
        [Run("changing", replace(simulation.imu, rates=rates), simulation.truth)], TrainingSettings(steps=1)
    )
    np.testing.assert_array_equal(training.model.calibration.rates(rates), rates)
    assert training.model.network is None
    assert "beats the raw gyro" in caplog.text


def test_too_little_truth_is_refused(run):
    with pytest.raises(RecordingError, match="training needs"):
        train([replace(run, truth=first_part(run.imu, run.truth, 0.1))], TrainingSettings())
