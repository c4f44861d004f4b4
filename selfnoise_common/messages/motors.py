"""From JointState and mavros's ESC messages to motor readings."""

import numpy as np

from selfnoise_common.findings import Finding
from selfnoise_common.limits import check_motor_count
from selfnoise_common.messages.headers import Message, stamp_seconds
from selfnoise_common.samples import MotorSamples, MotorUnit

_FINDING_MEMORY = 5.0  # s


class MotorDecoder:
    """Decodes JointState, ESCStatus and ESCTelemetry. A speed controller is called esc1, esc2 and so on."""

    def __init__(self) -> None:
        self._offset = 0.0  # of the stamps' clock against the arrivals'
        self._arrival = 0.0
        self._found: dict[str, tuple[float, Finding]] = {}

    def feed(self, message: Message, arrival: float) -> MotorSamples | None:
        """One row of readings, if the message has any. `arrival`, in s, stands in for a stamp of zero."""
        self._arrival = arrival
        if time := stamp_seconds(message):
            self._offset = time - arrival
        else:
            time = arrival + self._offset
            self._note("motor_stamps_zero", "motor messages have no stamps: using the times at which they arrive")
        return self._joints(message, time) if hasattr(message, "name") else _speed_controllers(message, time)

    def findings(self) -> list[Finding]:
        return [finding for when, finding in self._found.values() if abs(self._arrival - when) < _FINDING_MEMORY]

    def _joints(self, message: Message, time: float) -> MotorSamples | None:
        names = tuple(message.name)
        check_motor_count(len(names), "a JointState")
        units: tuple[MotorUnit, ...] = ()
        arrays = []
        fields: tuple[tuple[str, MotorUnit], ...] = ("position", "rad"), ("velocity", "rad/s")
        for field, unit in fields:
            values = getattr(message, field)
            if names and len(values) == len(names):
                units += (unit,) * len(names)
                arrays.append(values)
            elif len(values):
                text = f"a JointState has {len(names)} names and {len(values)} values of {field}, which are not used"
                self._note("joint_array_size", text)
        if not arrays:
            return None
        row = np.concatenate(arrays, dtype=np.float64)
        row[np.isinf(row)] = np.nan
        return MotorSamples(names * len(arrays), units, np.array([time]), row[None])

    def _note(self, code: str, text: str) -> None:
        self._found[code] = self._arrival, Finding(code, text)


def _speed_controllers(message: Message, time: float) -> MotorSamples | None:
    items = message.esc_status if hasattr(message, "esc_status") else message.esc_telemetry
    check_motor_count(len(items), "an ESC message")
    if not items:
        return None
    speeds = np.array([[item.rpm for item in items]], dtype=np.float64)
    if hasattr(message, "esc_telemetry"):
        # mavros publishes all items whenever a group of four is updated. The others keep their older stamps.
        stamps = np.array([stamp_seconds(item) for item in items])
        speeds[0, stamps < stamps.max()] = np.nan
    names = tuple(f"esc{number + 1}" for number in range(len(items)))
    rpm: MotorUnit = "rpm"
    return MotorSamples(names, (rpm,) * len(items), np.array([time]), speeds)
