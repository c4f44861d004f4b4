from collections import deque
from collections.abc import Mapping
import math
import numpy as np

from egonoise_node import stft
from egonoise_node.motors import FrequencyMap, MotorTracker
from egonoise_node.noise_model import adaptation as ad, lines
from egonoise_node.noise_model.factorisation import FrameFactorisation
from egonoise_node.noise_model.pitch import PitchTracker
from egonoise_node.noise_model.robot import *
from egonoise_node.stft import BINS

TUNE = dict(
    speech=1.0,
    mask=0.0,
    clip=5.0,
    bias=0.0,
    shape=0.0,
    band_drift=3e-4,
    line_drift=1e-3,
    gain_drift=3e-4,
    band_prior=0.1,
    line_prior=0.3,
    memory=0.998,
    down=0.7,
    up=0.5,
    rank=2,
)


def guess(ratios):
    motors = tuple(Motor(name, False, 100 / (r / math.tau), r / math.tau, jitter=0.005) for name, r in ratios.items())
    shape = (1 / (1 + np.arange(BINS) / 40) ** 2).astype(np.float32)
    spectra = np.zeros((len(motors), CURVES, BINS), np.float32)
    spectra[:, 1:3] = 0.3 * shape
    levels = np.zeros((len(motors), CURVES, HARMONICS), np.float32)
    levels[:, 1:3, :24] = 2 * shape[6 * np.arange(1, 25)]
    none = np.zeros((0, BINS), np.float32)
    return RobotSound(motors, 0.02, 0.2, shape, np.ones(BINS, np.float32), spectra, levels, none, shape, none)


class NoiseEstimator:
    def __init__(self, robot, ratios=None):
        self._calibrated = robot is not None
        self._robot = robot = robot or guess(ratios or {})
        self._tracker = MotorTracker([m.name for m in robot.motors], [m.name for m in robot.motors if m.throttle])
        self._rests = np.array([m.rest_speed for m in robot.motors])
        self._tops = np.array([m.top_speed for m in robot.motors])
        self._unit = float(robot.mean_spectrum.mean())
        self._spectra = robot.motor_spectra.reshape(-1, BINS) / self._unit
        self._levels = robot.line_levels / self._unit
        self.reset()

    def reset(self, keep_motors=False):
        if not keep_motors:
            self._tracker.reset()
        r = self._robot
        M = len(r.motors)
        self._pitch = PitchTracker(r.motors)
        self._nmf = FrameFactorisation(r.residual_dictionary), FrameFactorisation(r.whole_dictionary)
        self._out = np.zeros((3, BINS), np.float32)
        self._echo = np.zeros((2, BINS), np.float32)
        T = TUNE
        k = 1 if self._calibrated else 10
        self._priors = [
            np.full(n, p)
            for n, p in (
                (1, 0.1),
                (ad.BANDS, k * T["band_prior"]),
                (ad.BANDS, k * T["band_prior"]),
                (M * HARMONICS, k * T["line_prior"]),
            )
        ]
        self._gains = [np.stack([0 * p, p]) for p in self._priors]
        self._errors = deque(maxlen=ad.WINDOW)
        self._pitches = np.zeros((1, M))
        self._P = np.array([T[k] for k in ("speech", "mask", "clip", "bias", "shape")], np.float32)
        self._started = False

    def add_motors(self, samples):
        self._tracker.add(samples)

    def findings(self):
        return self._tracker.findings()

    @property
    def fundamentals(self):
        return {m.name: float(p) * stft.BIN_WIDTH for m, p in zip(self._robot.motors, self._pitches[0]) if p > 0}

    def step(self, end_time, power, speech_mask):
        r = self._robot
        M = len(r.motors)
        T = TUNE
        motion = self._tracker.motion(np.array([end_time - stft.CENTRE_LAG - r.lag]), np.array([end_time]))
        known = bool(np.isfinite(motion[0, :, 0]).any())
        if not (known or self._calibrated) or not 0 < power.sum() < np.inf:
            self._out[:] = 0
            return self._out
        if not self._calibrated and not self._started:
            self._unit = float(power.mean())
            self._started = True
        G, Gi, Gm, Gl = self._gains
        scale = self._unit * math.exp(G[0, 0])
        y = (power / scale).astype(np.float32)
        nmf = self._nmf[not known]
        idle = (r.idle if known else r.mean_spectrum) / float(r.mean_spectrum.mean())
        ad.apply_bands(Gi[0], idle)
        harm, broad = np.zeros((2, BINS), np.float32)
        if known:
            curves = np.empty((1, M, CURVES), np.float32)
            speed_curves(motion[:, :, 0], self._rests, self._tops, curves)
            broad = curves.reshape(-1) @ self._spectra
            ad.apply_bands(Gm[0], broad)
            levels = ((curves[0, :, None] @ self._levels)[:, 0] * np.exp(Gl[0]).reshape(M, -1)).astype(np.float32)[None]
            self._pitch.predict(motion, y[None], levels, (broad + (idle + nmf.speech) / r.response)[None])
            self._pitches, widths = self._pitch.pitches, self._pitch.widths
            lines.draw(lines.SHAPES, self._pitches, widths, levels, harm[None])
            self._echo += (1 - r.echo) * (np.stack([harm, broad]) * r.response - self._echo)
            harm, broad = self._echo
        noise = harm + broad + idle
        error = ad.level_error(y, noise, T["rank"])
        self._errors.append(error + G[0, 0])
        shift = 0.0
        if len(self._errors) >= 3:
            if error < -T["down"]:
                shift = 0.5 * (error + T["down"])
            elif (len(self._errors) == ad.WINDOW or not self._calibrated) and (low := min(self._errors) - G[0, 0]) > T[
                "up"
            ] - 0.5:
                shift = 0.2 * (low - T["up"] + 0.5)
        G[0, 0] += shift
        y *= math.exp(-shift)
        scale *= math.exp(shift)
        nmf.prediction[0], nmf.prediction[1] = harm, broad + idle
        nmf.fit(y)
        self._out[:2] = nmf.prediction * scale
        self._out[2] = nmf.noise * scale
        fields = np.empty((2, 1, BINS), np.float32)
        ad.compare(y, noise, nmf.speech, speech_mask, fields, self._P)
        sums = np.empty((2, ad.BANDS), np.float32)
        ad.update_gains(G, (fields[:, 0] @ noise)[:, None] * 0.1, self._priors[0], T["gain_drift"], 1.0)
        mem = T["memory"] if self._calibrated else 0.9998
        ad.sum_bands(idle, fields, sums)
        ad.update_gains(Gi, sums, self._priors[1], T["band_drift"], mem)
        if known:
            ad.sum_bands(broad, fields, sums)
            ad.update_gains(Gm, sums, self._priors[2], T["band_drift"], mem)
            sums = np.empty((2, 1, M, HARMONICS), np.float32)
            moves = np.empty((2, 2, 1, M))
            lines.collect(lines.SHAPES, self._pitches, widths, levels, fields * r.response, sums, moves)
            self._pitch.correct(moves)
            ad.update_gains(Gl, sums.reshape(2, -1), self._priors[3], T["line_drift"], mem)
        return self._out
