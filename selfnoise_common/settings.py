"""Settings declared once. ROS parameters, command options and the docs' tables derive from the declaration."""

from dataclasses import dataclass, field, fields
from typing import TypeVar

from selfnoise_common.errors import SettingError

Value = bool | int | float | str
V = TypeVar("V", bool, int, float, str)


@dataclass(frozen=True)
class Declaration:
    """All that is known about one setting. `live` ones may change while a node runs."""

    default: Value
    description: str
    unit: str
    bounds: tuple[float, float] | None
    choices: tuple[str, ...]
    live: bool

    @property
    def allowed(self) -> str:
        """The values that the setting takes, in words."""
        if self.bounds:
            return f"{self.bounds[0]:.10g} to {self.bounds[1]:.10g} {self.unit}".strip()
        return ", ".join(self.choices)

    def check(self, name: str, value: Value) -> None:
        kind = type(self.default)
        if isinstance(value, bool) != (kind is bool) or not isinstance(value, (int, float) if kind is float else kind):
            raise SettingError(f"{name} must be of type {kind.__name__}, not {value!r}")
        if self.bounds and not self.bounds[0] <= float(value) <= self.bounds[1]:
            raise SettingError(f"{name} must be from {self.allowed}, not {value!r}")
        if self.choices and value not in self.choices:
            raise SettingError(f"{name} must be one of {self.allowed}, not {value!r}")


def setting(
    default: V,
    description: str,
    *,
    unit: str = "",
    bounds: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    live: bool = False,
) -> V:
    """Declare a field of a `Settings` dataclass. Every number needs `bounds`."""
    declaration = Declaration(default, description, unit, bounds, choices, live)
    return field(default=default, metadata={"declaration": declaration})


@dataclass(frozen=True)
class Settings:
    """Base of the frozen dataclasses whose fields come from `setting`. An instance is always valid."""

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {entry.name: entry.metadata["declaration"] for entry in fields(cls)}

    def __post_init__(self) -> None:
        for name, declaration in self.declarations().items():
            declaration.check(name, getattr(self, name))
