"""ROS parameters made from declared settings."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, TypeVar, cast

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node

from selfnoise_common.errors import SelfnoiseError, SettingError
from selfnoise_common.settings import Declaration, Settings, Value

S = TypeVar("S", bound=Settings)
_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class Configuration:
    """One valid instance of each of a node's settings classes, looked up by class."""

    def __init__(self, groups: Iterable[Settings]) -> None:
        self._groups = {type(group): group for group in groups}

    def __getitem__(self, kind: type[S]) -> S:
        return cast(S, self._groups[kind])

    def changed(self, values: Mapping[str, Value]) -> "Configuration":
        """A copy with the named settings replaced. Names that no class declares are passed over."""
        return Configuration(
            replace(group, **{name: values[name] for name in values.keys() & kind.declarations().keys()})
            for kind, group in self._groups.items()
        )


@contextmanager
def naming(parameter: str) -> Iterator[None]:
    """Blame `parameter` for what goes wrong in the block."""
    try:
        yield
    except (SelfnoiseError, OSError) as error:
        raise SettingError(f"{parameter}: {error}") from error


def _describe(declared: Declaration) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=declared.description, additional_constraints=declared.allowed, read_only=not declared.live
    )
    if declared.bounds:
        low, high = declared.bounds
        if isinstance(declared.default, float):
            descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
            descriptor.dynamic_typing = True  # people type 20 for 20.0
        else:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
    return descriptor


def declare(node: Node, kinds: Iterable[type[Settings]]) -> Configuration:
    """Declare a parameter for every setting. `node` must have declared its overrides automatically."""
    declarations = {name: declared for kind in kinds for name, declared in kind.declarations().items()}
    given = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
    given = {name: value for name, value in given.items() if not name.startswith(_ROS_OWN)}
    for name in sorted(given.keys() - declarations.keys()):
        # A file may give one parameter to every node, so only a near miss is surely a mistake.
        if meant := get_close_matches(name, declarations, 1, cutoff=0.8):
            raise SettingError(f"there is no parameter {name!r}; did you mean {meant[0]!r}?")
        node.get_logger().warning(f"there is no parameter {name!r}; it is ignored")
    configuration = Configuration(kind() for kind in kinds).changed(given)
    for name in given:
        node.undeclare_parameter(name)
    for name, declared in declarations.items():
        value = type(declared.default)(given.get(name, declared.default))
        node.declare_parameter(name, value, _describe(declared), ignore_override=True)
    return configuration


def follow_changes(node: Node, apply: Callable[[Mapping[str, Value]], None]) -> None:
    """Pass each change to `apply`, which refuses it by raising before it alters anything."""

    def on_change(parameters: list[Any]) -> SetParametersResult:
        try:
            apply({parameter.name: parameter.value for parameter in parameters})
        except SelfnoiseError as error:
            node.get_logger().warning(f"change refused: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_change)
