"""The gyro node's own parameters. Those about frames are named as in imu_filter_madgwick."""

from dataclasses import dataclass

from selfnoise_common.limits import MAX_QUEUE
from selfnoise_common.settings import Settings, setting


@dataclass(frozen=True)
class GyroNodeSettings(Settings):
    model: str = setting("", "File from `selfnoise gyro train`, or euroc or tumvi; none by default", live=True)
    imu_topic: str = setting("imu/data", "Imu topic, or several: the first that delivers is used")
    fixed_frame: str = setting("odom", "Frame in which the attitude is given", live=True)
    world_frame: str = setting(
        "enu",
        "Axes of the fixed frame. Heading counts from the start, so enu and nwu are the same",
        choices=("enu", "nwu", "ned"),
        live=True,
    )
    publish_tf: bool = setting(False, "Publish the attitude on /tf, from the fixed frame to the IMU's", live=True)
    reverse_tf: bool = setting(False, "Publish that transform from the IMU's frame to the fixed one", live=True)
    queue_size: int = setting(1000, "Messages that may wait; past that the oldest is dropped", bounds=(1, MAX_QUEUE))
