"""How a streaming class says that something is wrong with its input."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """A condition that holds now, or held in the last seconds of data.

    Nodes log it and put it on /diagnostics; commands print it. `code` stays the same while the wording of `message`
    (one line: the cause, and what to do) may vary. A `fatal` one means that the output would be wrong: a command
    fails, and a node reports an error.
    """

    code: str
    message: str
    fatal: bool = False
