from dataclasses import dataclass

import pytest

from selfnoise_common.errors import SettingError
from selfnoise_common.settings import Settings, setting


@dataclass(frozen=True)
class Example(Settings):
    gain: float = setting(1.0, "a gain", unit="dB", bounds=(0, 10))
    count: int = setting(1, "a count", bounds=(0, 10))
    mode: str = setting("a", "a mode", choices=("a", "b"))
    on: bool = setting(False, "a switch")


def test_bounds_are_inclusive_and_a_whole_number_serves_as_a_float():
    assert Example(gain=10, count=0).gain == 10


@pytest.mark.parametrize(
    ("name", "value"),
    [("gain", 10.1), ("gain", float("nan")), ("gain", True), ("gain", "1"), ("count", 1.5), ("mode", "c"), ("on", 1)],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(SettingError, match=f"^{name} must be"):
        Example(**{name: value})
