"""The monitor's log, put into words."""

from dedrl_denoiser_node.attitude.clock import ASSUMED_PERIOD
from dedrl_denoiser_node.attitude.geometry import Record
from dedrl_denoiser_node.attitude.monitor import FAULTS
from dedrl_denoiser_node.settings import GyroSettings
from selfnoise_common.findings import Finding

RECENT = 5.0  # s

_WARNINGS = {
    "restarts": "time jumped back, so the attitude started afresh (restarts: {count})",
    "gaps": "the IMU's data has gaps; no rotation is assumed during them, so the heading is less sure (gaps: {count})",
    "lost_samples": "the stamps show that IMU samples were lost (about {count})",
    "bad_stamps": "stamps were zero, repeated or out of order, and the usual time step was used (samples: {count})",
    "bad_rates": "rates were NaN, infinite or absurd, and were left out (samples: {count})",
    "bad_accelerations": "accelerations were zero, NaN, infinite or absurd, and were left out (samples: {count})",
    "saturated": "the gyro saturated, so the heading is less sure: widen its range (samples: {count})",
    "fast_spin": "the gyro reads two turns a second or more: if its rates are in deg/s, set {rate_unit} to deg/s",
    "no_stamps": f"the stamps do not advance, so {1 / ASSUMED_PERIOD:g} Hz is assumed: "
    "set {constant_dt} to the real time between samples",
    "wrong_model": "the model does not fit this IMU, {outcome}: train one on this IMU, or use none",
}
_UNIT_ERRORS = {
    "rates_in_degrees": "the rates look like deg/s, not rad/s: set {rate_unit} to deg/s "
    "(or, if they are right, turn off {check_units})",
    "acceleration_in_g": "the acceleration averages about 1, so it looks like g, not m/s²: set {acceleration_unit} "
    "to g (or, if the driver removes gravity, set {gravity_removed})",
    "no_gravity": "the acceleration has no gravity in it, so the tilt cannot be known: use the driver's raw "
    "acceleration, or set {gravity_removed} to integrate from a level start",
    "acceleration_too_large": "the acceleration averages more than 5 g: the driver must send m/s² or g, "
    "as {acceleration_unit} says",
}


def describe(log: Record, settings: GyroSettings, recent: bool, as_options: bool) -> list[Finding]:
    """The faults of the last `RECENT` seconds, or of the whole stream."""
    counts = dict(zip(FAULTS, log["counts"].tolist(), strict=True))
    held = {
        name
        for name, last in zip(FAULTS, log["last"], strict=True)
        if counts[name] and (not recent or log["time"] - last < RECENT)
    }
    gravity_faults = {"acceleration_in_g", "no_gravity", "acceleration_too_large"}
    # A fall, or a sensor that is slow to start, is no error in units.
    if not recent and sum(counts[name] for name in gravity_faults) < log["samples"] / 2:
        held -= gravity_faults
    if counts["bad_accelerations"] == log["samples"] > 0 and (not recent or log["time"] > 1):
        held.add("no_gravity")
    if len(held & gravity_faults) > 1:
        held -= gravity_faults - {max(sorted(held & gravity_faults), key=counts.__getitem__)}
    if settings.gravity_removed:
        held -= gravity_faults | {"bad_accelerations"}
    if "no_stamps" in held:
        held.discard("bad_stamps")
    if held & _UNIT_ERRORS.keys():
        held -= {"wrong_model", "fast_spin"}

    words = {name: "--" + name.replace("_", "-") if as_options else name for name in settings.declarations()}
    words["outcome"] = "yet the open loop applies it" if settings.open_loop else "so it is not applied"
    return [
        Finding(name, text.format(count=counts[name], **words), name in _UNIT_ERRORS and settings.check_units)
        for name, text in (_UNIT_ERRORS | _WARNINGS).items()
        if name in held
    ]
