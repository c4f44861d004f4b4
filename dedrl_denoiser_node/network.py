"""The eight-layer causal dilated network, as it runs on a stream. `training.torch_network` is its trainable twin.

A gyro's error changes slowly, so the network runs on frames: the IMU's readings averaged over `FRAME_PERIOD` seconds
of stamped time. One model therefore serves any sample rate. Each layer keeps its past inputs in a ring, so a frame
costs one column of each convolution, and the correction is held until the next frame ends.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from selfnoise_common.arrays import Floats
from selfnoise_common.errors import ModelError
from selfnoise_common.jit import kernel

FRAME_PERIOD = 0.1  # s
FEATURES = 6  # mean rate, mean acceleration
CHANNELS = 16
TAPS = 2
LAYERS = 8  # layer i has dilation 2**i
FEATURE_LIMIT = 5.0  # standard deviations: motion unlike any in training must not be extrapolated to
LONGEST_STEP = 1.0  # s
LARGEST_READING = 1e6

_PREFIX = "network."
_SHAPES = {
    "feature_mean": (FEATURES,),
    "feature_gain": (FEATURES,),
    "input_weight": (FEATURES, CHANNELS),
    "layer_weight": (LAYERS, TAPS, CHANNELS, CHANNELS),
    "layer_bias": (LAYERS, CHANNELS),
    "output_weight": (CHANNELS, 3),
    "output_limit": (3,),
}

# A stream is one flat array, since each array that Python hands to a kernel costs time. These are its offsets.
_SIZES = [3, 1, 1, FEATURES, CHANNELS, CHANNELS, TAPS * CHANNELS * (2**LAYERS - 1)]
_SIZES += [math.prod(shape) for shape in _SHAPES.values()]
(_FILLED, _FRAMES, _SUMS, _HIDDEN, _MIXED, _RINGS, _MEAN, _GAIN, _INPUT, _WEIGHT, _BIAS, _OUTPUT, _LIMIT, _END) = (
    np.cumsum(_SIZES).tolist()
)


@dataclass(frozen=True)
class NetworkWeights:
    """With x the frame's features, h = clip((x − feature_mean) · feature_gain) @ input_weight.

    Layer i adds relu(layer_bias[i] + Σₖ h[n − k·2ⁱ] @ layer_weight[i, k]) to h; before the first frame, h is taken to
    have been constant. The correction, in rad/s, is output_limit · tanh(h @ output_weight).
    """

    feature_mean: Floats
    feature_gain: Floats
    input_weight: Floats
    layer_weight: Floats
    layer_bias: Floats
    output_weight: Floats
    output_limit: Floats

    def __post_init__(self) -> None:
        for name, shape in _SHAPES.items():
            tensor = getattr(self, name)
            if tensor.shape != shape:
                raise ModelError(f"the model's {_PREFIX}{name} has shape {tensor.shape}, not {shape}")
            if tensor.dtype.kind != "f" or not (np.abs(tensor) <= LARGEST_READING).all():
                raise ModelError(f"the model's {_PREFIX}{name} holds values that no training gives")
        if np.abs(self.output_limit).max() > 1:
            raise ModelError(f"the model's {_PREFIX}output_limit is more than 1 rad/s")

    def to_tensors(self) -> dict[str, Floats]:
        return {_PREFIX + entry.name: getattr(self, entry.name) for entry in fields(self)}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats]) -> "NetworkWeights | None":
        """Pick the network out of a model file's tensors. None if the model has no network."""
        if not any(name.startswith(_PREFIX) for name in tensors):
            return None
        if missing := [_PREFIX + name for name in _SHAPES if _PREFIX + name not in tensors]:
            raise ModelError(f"the model lacks {', '.join(missing)}")
        return cls(**{name: tensors[_PREFIX + name] for name in _SHAPES})


def start_stream(weights: NetworkWeights | None) -> Floats:
    """The weights and the empty state for `advance`. Its first three values are always the current correction."""
    if weights is None:
        return np.zeros(3)
    return np.concatenate([np.zeros(_MEAN), *(getattr(weights, name).ravel() for name in _SHAPES)], dtype=np.float64)


@kernel
def advance(stream: Floats, step: float, rate: Floats, acceleration: Floats) -> None:
    """Take in an uncalibrated reading (rad/s, m/s²) that stands for the last `step` seconds.

    Afterwards `stream[:3]` is what to add to this sample's calibrated rate. Readings that are not finite are skipped.
    """
    if len(stream) == _END and _usable(step, rate, acceleration):
        left = min(step, LONGEST_STEP)
        while left > 0:
            left = _pool(stream, left, rate, acceleration)
            if stream[_FILLED] >= FRAME_PERIOD:
                _run_frame(stream)
                stream[_FILLED] = 0
                stream[_SUMS:_HIDDEN] = 0


@kernel
def _usable(step: float, rate: Floats, acceleration: Floats) -> bool:
    size = 0.0
    for axis in range(3):
        size += abs(rate[axis]) + abs(acceleration[axis])
    return step > 0 and size < LARGEST_READING


@kernel
def _pool(stream: Floats, left: float, rate: Floats, acceleration: Floats) -> float:
    """Give the open frame as much of `left` seconds as it has room for, and return the rest."""
    room = FRAME_PERIOD - stream[_FILLED]
    share = min(left, room)
    for axis in range(3):
        stream[_SUMS + axis] += share * rate[axis]
        stream[_SUMS + 3 + axis] += share * acceleration[axis]
    # Steps that add up to a frame must close it, whichever way their sum rounds.
    stream[_FILLED] = FRAME_PERIOD if left > room - 1e-9 else stream[_FILLED] + share
    return float(left - share)


@kernel
def _run_frame(stream: Floats) -> None:
    frame = int(stream[_FRAMES])
    stream[_FRAMES] += 1
    hidden, mixed = stream[_HIDDEN:_MIXED], stream[_MIXED:_RINGS]
    hidden[:] = 0
    for feature in range(FEATURES):
        value = (stream[_SUMS + feature] / FRAME_PERIOD - stream[_MEAN + feature]) * stream[_GAIN + feature]
        value = min(max(value, -FEATURE_LIMIT), FEATURE_LIMIT)
        for channel in range(CHANNELS):
            hidden[channel] += value * stream[_INPUT + feature * CHANNELS + channel]
    ring = _RINGS
    for layer in range(LAYERS):
        slots = TAPS << layer
        for slot in range(frame % slots, frame % slots + 1 if frame else slots):
            for channel in range(CHANNELS):
                stream[ring + slot * CHANNELS + channel] = hidden[channel]
        for channel in range(CHANNELS):
            mixed[channel] = stream[_BIAS + layer * CHANNELS + channel]
        for tap in range(TAPS):
            past = stream[ring + (frame - (tap << layer)) % slots * CHANNELS :]
            weight = stream[_WEIGHT + (layer * TAPS + tap) * CHANNELS * CHANNELS :]
            for source in range(CHANNELS):
                value = past[source]
                for channel in range(CHANNELS):
                    mixed[channel] += value * weight[source * CHANNELS + channel]
        for channel in range(CHANNELS):
            hidden[channel] += max(mixed[channel], 0.0)
        ring += slots * CHANNELS
    for axis in range(3):
        value = 0.0
        for channel in range(CHANNELS):
            value += hidden[channel] * stream[_OUTPUT + channel * 3 + axis]
        stream[axis] = stream[_LIMIT + axis] * math.tanh(value)
