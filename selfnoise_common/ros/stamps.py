"""Times in message headers."""

from builtin_interfaces.msg import Time


def to_stamp(nanoseconds: int) -> Time:
    seconds, rest = divmod(max(nanoseconds, 0), 10**9)
    return Time(sec=seconds, nanosec=rest)
