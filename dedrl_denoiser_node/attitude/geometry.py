"""Vectors and quaternions (w, x, y, z) as tuples, which kernels keep in registers."""

import math
from typing import Any, TypeAlias

from selfnoise_common.arrays import Floats
from selfnoise_common.jit import part

Vector: TypeAlias = tuple[float, float, float]
Quaternion: TypeAlias = tuple[float, float, float, float]
Record: TypeAlias = Any  # one element of a structured array; kernels reach its fields as attributes

GRAVITY = 9.80665  # m/s²
ZERO = (0.0, 0.0, 0.0)


@part
def vector(array: Floats) -> Vector:
    return array[0], array[1], array[2]


@part
def quaternion(array: Floats) -> Quaternion:
    return array[0], array[1], array[2], array[3]


@part
def store(array: Floats, values: Vector | Quaternion) -> None:
    for index in range(len(values)):
        array[index] = values[index]


@part
def add(a: Vector, b: Vector, factor: float) -> Vector:
    """a + factor · b"""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@part
def scale(a: Vector, factor: float) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@part
def accumulate(array: Floats, b: Vector, factor: float) -> None:
    for axis in range(3):
        array[axis] += factor * b[axis]


@part
def approach(array: Floats, target: Vector, share: float) -> None:
    """One step of a first-order low-pass filter."""
    for axis in range(3):
        array[axis] += share * (target[axis] - array[axis])


@part
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@part
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@part
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@part
def transform(matrix: Floats, a: Vector) -> Vector:
    return (
        matrix[0, 0] * a[0] + matrix[0, 1] * a[1] + matrix[0, 2] * a[2],
        matrix[1, 0] * a[0] + matrix[1, 1] * a[1] + matrix[1, 2] * a[2],
        matrix[2, 0] * a[0] + matrix[2, 1] * a[1] + matrix[2, 2] * a[2],
    )


@part
def multiply(p: Quaternion, q: Quaternion) -> Quaternion:
    return (
        p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3],
        p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2],
        p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1],
        p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0],
    )


@part
def inverse(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


@part
def normalised(q: Quaternion) -> Quaternion:
    factor = 1 / math.sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3])
    return factor * q[0], factor * q[1], factor * q[2], factor * q[3]


@part
def rotate(q: Quaternion, a: Vector) -> Vector:
    axis = q[1], q[2], q[3]
    twice = scale(cross(axis, a), 2.0)
    return add(add(a, twice, q[0]), cross(axis, twice), 1.0)


@part
def exponential(turn: Vector) -> Quaternion:
    """The SO(3) exponential map of Eq. 3."""
    square = dot(turn, turn)
    if square < 2.5e-3:  # here the series is exact to rounding, and much cheaper
        cosine = 1 - square / 8 * (1 - square / 48 * (1 - square / 120))
        factor = 0.5 - square / 48 * (1 - square / 80 * (1 - square / 168))
    else:
        angle = math.sqrt(square)
        cosine, factor = math.cos(angle / 2), math.sin(angle / 2) / angle
    return cosine, factor * turn[0], factor * turn[1], factor * turn[2]


@part
def from_gravity(up: Vector) -> Quaternion:
    """The attitude with zero yaw at which the body vector `up` points upwards."""
    roll, pitch = math.atan2(up[1], up[2]), math.atan2(-up[0], math.hypot(up[1], up[2]))
    return multiply(exponential((0.0, pitch, 0.0)), exponential((roll, 0.0, 0.0)))


@part
def levelling(up: Vector) -> Quaternion:
    """The least rotation that makes `up` point upwards."""
    lean = math.hypot(up[0], up[1])
    angle = math.atan2(lean, up[2])
    return exponential((angle * up[1] / lean, -angle * up[0] / lean, 0.0) if lean > 0 else (angle, 0.0, 0.0))
