"""Starting ROS from a command line."""

from typing import Any

import rclpy
from rclpy.impl.implementation_singleton import rclpy_implementation

from selfnoise_common.errors import SettingError


def start_ros(**options: Any) -> None:
    """`rclpy.init`, with one line for bad arguments."""
    try:
        rclpy.init(**options)
    except (rclpy_implementation.RCLError, rclpy_implementation.UnknownROSArgsError) as error:
        raise SettingError(f"bad --ros-args: {str(error).partition(', at ')[0]}") from error
