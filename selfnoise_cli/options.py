"""Command options made from declared settings."""

import argparse
from typing import TypeVar

from selfnoise_common.settings import Settings

S = TypeVar("S", bound=Settings)


def add_settings(parser: argparse.ArgumentParser, kind: type[Settings]) -> None:
    """Add `--some-name` for each field `some_name`."""
    for name, declared in kind.declarations().items():
        option = "--" + name.replace("_", "-")
        notes = [declared.allowed, f"default {declared.default}" if declared.default not in ("", False) else ""]
        text = f"{declared.description} ({'; '.join(filter(None, notes))})".removesuffix(" ()").replace("%", "%%")
        if isinstance(declared.default, bool):
            action = argparse.BooleanOptionalAction if declared.default else "store_true"
            parser.add_argument(option, action=action, default=declared.default, help=text)
        else:
            metavar = "NAME" if isinstance(declared.default, str) else "N"
            parser.add_argument(
                option, type=type(declared.default), default=declared.default, metavar=metavar, help=text
            )


def as_options(settings: Settings) -> list[str]:
    """The words that give these settings."""
    words = []
    for name, declared in settings.declarations().items():
        option, value = name.replace("_", "-"), getattr(settings, name)
        if value != declared.default:
            words.append(
                f"--{option}" if value is True else f"--no-{option}" if value is False else f"--{option}={value}"
            )
    return words


def read_settings(arguments: argparse.Namespace, kind: type[S]) -> S:
    return kind(**{name: getattr(arguments, name) for name in kind.declarations()})
