"""The eight-layer causal dilated network, as it runs on a stream. `training.torch_network` is its trainable twin.

A gyro's error changes slowly, so the network runs on frames: the IMU's readings pooled over `FRAME_PERIOD` seconds
of stamped time. One model therefore serves any sample rate. Each layer keeps its past inputs in a ring, so a frame
costs one column of each convolution, and the correction is held until the next frame ends.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from selfnoise_common.arrays import Floats
from selfnoise_common.errors import ModelError
from selfnoise_common.jit import kernel

FRAME_PERIOD = 0.1  # s
FEATURES = 9
CHANNELS = 16
LAYERS = 8  # each has two taps, and layer i has dilation 2**i
FEATURE_LIMIT = 5.0  # standard deviations: motion unlike any in training must not be extrapolated to
RATE_FLOOR = 2e-3  # rad/s, added before a logarithm
ACCELERATION_FLOOR = 1e-2  # m/s², likewise
GATE_LIMIT = 4.0
MEMORY_DECAY = math.exp(-FRAME_PERIOD / 200)
LONGEST_STEP = 1.0  # s
LARGEST_READING = 1e6
ROUNDING = 1e-9  # s: steps that add up to a frame must close it, whichever way their sum rounds

_PREFIX = "network."
_SHAPES = {
    "zero_rate": (3,),
    "feature_mean": (FEATURES,),
    "feature_gain": (FEATURES,),
    "input_weight": (FEATURES, CHANNELS),
    "layer_weight": (LAYERS, 2 * CHANNELS, CHANNELS),
    "layer_bias": (LAYERS, CHANNELS),
    "output_weight": (CHANNELS, 6),
    "output_bias": (6,),
    "output_limit": (1,),
    "memory_reach": (1,),
}

# A stream is one flat array, since each array that Python hands to a kernel costs time. These are its offsets.
_STATE = [3, 1, 1, 6, 2, 3, 3, FEATURES, CHANNELS, CHANNELS, 2 * CHANNELS * (2**LAYERS - 1)]
_OFFSETS = np.cumsum(_STATE + [math.prod(shape) for shape in _SHAPES.values()]).tolist()
_FRAMES, _FILLED, _SUMS, _SQUARES, _RECALLED, _EVIDENCE, _FEATURES, _HIDDEN, _MIXED, _RINGS = _OFFSETS[:10]
_ZERO, _MEAN, _GAIN, _INPUT, _WEIGHT, _BIAS, _OUTPUT, _OUTPUT_BIAS, _LIMIT, _REACH, _END = _OFFSETS[10:]


@dataclass(frozen=True)
class NetworkWeights:
    """A trained network. Its correction, in rad/s, is the sum of a local part and a memory.

    With w a frame's mean rate less `zero_rate`, its features x are w, the mean acceleration, and the logarithms of |w|
    and of each sensor's standard deviation within the frame. Then

        h = clip((x − feature_mean) · feature_gain) @ input_weight
        h += relu([h[n], h[n − 2ⁱ]] @ layer_weight[i] + layer_bias[i])    for each layer i
        u, v = h @ output_weight + output_bias
        local = output_limit · tanh(u)
        memory = −Σ g·w / (1 + Σ g),   g = exp(v) · max(0, 1 − |w|² / memory_reach²)²

    Before the first frame, h is taken to have been constant. The sums run over past frames and fade by `MEMORY_DECAY`.
    They keep what the layers saw of this run's bias for longer than the layers' own 25.6 s.
    """

    zero_rate: Floats
    feature_mean: Floats
    feature_gain: Floats
    input_weight: Floats
    layer_weight: Floats
    layer_bias: Floats
    output_weight: Floats
    output_bias: Floats
    output_limit: Floats
    memory_reach: Floats

    def __post_init__(self) -> None:
        for name, shape in _SHAPES.items():
            tensor = getattr(self, name)
            if tensor.shape != shape:
                raise ModelError(f"{_PREFIX}{name} has the shape {tensor.shape}, and needs {shape}")
            bound = 1.0 if shape == (1,) else LARGEST_READING
            if tensor.dtype.kind != "f" or not (np.abs(tensor.astype(float)) <= bound).all():
                raise ModelError(f"{_PREFIX}{name} must hold floats from {-bound:g} to {bound:g}")

    def to_tensors(self) -> dict[str, Floats]:
        return {_PREFIX + name: getattr(self, name) for name in _SHAPES}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats]) -> "NetworkWeights | None":
        """Pick the network out of a model file's tensors. None if the model has no network."""
        if not any(name.startswith(_PREFIX) for name in tensors):
            return None
        if missing := [_PREFIX + name for name in _SHAPES if _PREFIX + name not in tensors]:
            raise ModelError(f"it lacks {', '.join(missing)}")
        return cls(**{name: tensors[_PREFIX + name] for name in _SHAPES})


def start_stream(weights: NetworkWeights | None) -> Floats:
    """The weights and the empty state for `advance`. Its first three values are always the current correction."""
    if weights is None:
        return np.zeros(3)
    return np.concatenate([np.zeros(_ZERO), *(getattr(weights, name).ravel() for name in _SHAPES)], dtype=np.float64)


@kernel
def advance(stream: Floats, step: float, rate: Floats, acceleration: Floats) -> None:
    """Take in an uncalibrated reading (rad/s, m/s²) that stands for the last `step` seconds.

    Afterwards `stream[:3]` is what to add to this sample's calibrated rate. Readings that are not finite are skipped.
    """
    rate_square = rate[0] ** 2 + rate[1] ** 2 + rate[2] ** 2
    acceleration_square = acceleration[0] ** 2 + acceleration[1] ** 2 + acceleration[2] ** 2
    if len(stream) != _END or not (step > 0 and rate_square + acceleration_square < LARGEST_READING**2):
        return
    left = min(step, LONGEST_STEP)
    while left > 0:
        share = min(left, FRAME_PERIOD - stream[_FILLED])
        left -= share
        stream[_FILLED] += share
        part = share / FRAME_PERIOD
        for axis in range(3):
            stream[_SUMS + axis] += part * rate[axis]
            stream[_SUMS + 3 + axis] += part * acceleration[axis]
        stream[_SQUARES] += part * rate_square
        stream[_SQUARES + 1] += part * acceleration_square
        if stream[_FILLED] > FRAME_PERIOD - ROUNDING:
            _run_frame(stream)


@kernel
def memory(stream: Floats) -> tuple[float, float, float]:
    """The memory's share of the current correction."""
    return _recall(stream, 0), _recall(stream, 1), _recall(stream, 2)


@kernel
def _recall(stream: Floats, axis: int) -> float:
    return float(-stream[_RECALLED + axis] / (1 + stream[_EVIDENCE + axis])) if len(stream) == _END else 0.0


@kernel
def _run_frame(stream: Floats) -> None:
    size = _describe_frame(stream)
    _encode(stream)
    reach = stream[_REACH]
    nearness = (1 - (size / reach) ** 2) ** 2 if size < reach else 0.0
    for axis in range(3):
        local, gate = stream[_OUTPUT_BIAS + axis], stream[_OUTPUT_BIAS + 3 + axis]
        for channel in range(CHANNELS):
            local += stream[_HIDDEN + channel] * stream[_OUTPUT + 6 * channel + axis]
            gate += stream[_HIDDEN + channel] * stream[_OUTPUT + 6 * channel + 3 + axis]
        weight = nearness * math.exp(min(gate, GATE_LIMIT))
        stream[_RECALLED + axis] = MEMORY_DECAY * stream[_RECALLED + axis] + weight * stream[_FEATURES + axis]
        stream[_EVIDENCE + axis] = MEMORY_DECAY * stream[_EVIDENCE + axis] + weight
        stream[axis] = stream[_LIMIT] * math.tanh(local) + _recall(stream, axis)
    stream[_FRAMES] += 1
    for index in range(_FILLED, _RECALLED):
        stream[index] = 0


@kernel
def _describe_frame(stream: Floats) -> float:
    """Turn the frame's sums into its features, and return |w|."""
    square, rate_variance, acceleration_variance = 0.0, stream[_SQUARES], stream[_SQUARES + 1]
    for axis in range(3):
        rate, acceleration = stream[_SUMS + axis], stream[_SUMS + 3 + axis]
        stream[_FEATURES + axis], stream[_FEATURES + 3 + axis] = rate - stream[_ZERO + axis], acceleration
        square += stream[_FEATURES + axis] ** 2
        rate_variance -= rate**2
        acceleration_variance -= acceleration**2
    stream[_FEATURES + 6] = math.log(math.sqrt(square) + RATE_FLOOR)
    stream[_FEATURES + 7] = math.log(math.sqrt(max(rate_variance, 0.0)) + RATE_FLOOR)
    stream[_FEATURES + 8] = math.log(math.sqrt(max(acceleration_variance, 0.0)) + ACCELERATION_FLOOR)
    return math.sqrt(square)


@kernel
def _encode(stream: Floats) -> None:
    """Run the layers on the newest frame, leaving h in the stream."""
    frame = int(stream[_FRAMES])
    hidden, mixed = stream[_HIDDEN:_MIXED], stream[_MIXED:_RINGS]
    for channel in range(CHANNELS):
        hidden[channel] = 0
    for feature in range(FEATURES):
        value = (stream[_FEATURES + feature] - stream[_MEAN + feature]) * stream[_GAIN + feature]
        value = min(max(value, -FEATURE_LIMIT), FEATURE_LIMIT)
        for channel in range(CHANNELS):
            hidden[channel] += value * stream[_INPUT + feature * CHANNELS + channel]
    ring = _RINGS
    for layer in range(LAYERS):
        slots = 2 << layer
        for slot in range(frame % slots, frame % slots + 1 if frame else slots):
            for channel in range(CHANNELS):
                stream[ring + slot * CHANNELS + channel] = hidden[channel]
        for channel in range(CHANNELS):
            mixed[channel] = stream[_BIAS + layer * CHANNELS + channel]
        for tap in range(2):
            past = stream[ring + (frame - (tap << layer)) % slots * CHANNELS :]
            weight = stream[_WEIGHT + (2 * layer + tap) * CHANNELS * CHANNELS :]
            for source in range(CHANNELS):
                value = past[source]
                for channel in range(CHANNELS):
                    mixed[channel] += value * weight[source * CHANNELS + channel]
        for channel in range(CHANNELS):
            hidden[channel] += max(mixed[channel], 0.0)
        ring += slots * CHANNELS
