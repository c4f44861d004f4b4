import numpy as np
import pytest

from selfnoise_common.messages.clock import AudioClock

START, CHUNK = 1_700_000_000.0, 0.032


def run(observed, stamped, chunk=CHUNK):
    clock = AudioClock()
    times, restarts = zip(*(clock.place(time, chunk, stamped) for time in observed.tolist()), strict=True)
    return np.array(times), np.flatnonzero(restarts), clock


def codes(clock):
    return {finding.code for finding in clock.findings()}


def test_exact_stamps_are_kept_through_drift_and_losses():
    true = np.delete(START + np.arange(500) * CHUNK * 0.9998, [100, 450, 451])
    times, _, clock = run(true, stamped=True)
    assert (times == true).all()
    assert (clock.gaps, codes(clock)) == (2, {"audio_lost"})
    assert clock.lost_seconds == pytest.approx(3 * CHUNK, abs=1e-3)


@pytest.mark.parametrize(
    ("drift", "stamped", "chunk"), [(3e-4, False, CHUNK), (-3e-4, False, CHUNK), (3e-4, True, 0.17)]
)
def test_alignment_holds_for_an_hour_of_drift_jitter_and_bursts(drift, stamped, chunk):
    random = np.random.default_rng(0)
    true = START + np.arange(3600 / chunk) * chunk * (1 + drift)
    stalls = (random.random(len(true)) < 0.003) * random.uniform(0, 1.5, len(true))
    times, restarts, clock = run(
        np.maximum.accumulate(true + random.exponential(0.004, len(true)) + stalls), stamped, chunk
    )
    assert np.abs(times - true)[30:].max() < 0.005
    assert (len(restarts), clock.gaps, codes(clock)) == (0, 0, set())


def test_regular_bursts_are_spread_out():
    true = START + np.arange(1000) * CHUNK
    times, _, clock = run(true[np.arange(1000) // 25 * 25 + 24], stamped=False)
    assert np.abs(times - true)[25:].max() < 1e-4
    assert clock.gaps == 0


def test_a_loss_among_jittery_arrivals_is_found_within_a_second_or_so():
    true = np.delete(START + np.arange(600) * CHUNK, 300)
    times, _, clock = run(true + np.random.default_rng(0).exponential(0.004, 599), stamped=False)
    assert np.abs(times - true)[335:].max() < 0.003
    assert clock.gaps == 1


def test_one_late_stamp_is_not_a_loss():
    true = START + np.arange(100) * CHUNK
    observed = true.copy()
    observed[50:53] = true[53]
    times, _, clock = run(observed, stamped=True)
    assert np.abs(times - true)[53:].max() < 1e-4
    assert clock.gaps == 0


def test_a_second_pass_repeats_the_first():
    observed = START + np.arange(100) * CHUNK + np.random.default_rng(0).exponential(0.004, 100)
    times, restarts, clock = run(np.tile(observed, 2), stamped=True)
    assert restarts.tolist() == [100]
    assert (times[:100] == times[100:]).all()
    assert (clock.restarts, codes(clock)) == (1, {"audio_time_back"})


def test_a_pace_that_contradicts_the_rate_is_reported():
    assert "audio_pace" in codes(run(START + np.arange(400) * CHUNK / 3, stamped=False)[2])
