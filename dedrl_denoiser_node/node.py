"""The gyro node: Imu messages in, clean rates and an attitude out."""

import numpy as np
from geometry_msgs.msg import PoseStamped, TransformStamped
from selfnoise.msg import GyroState
from sensor_msgs.msg import Imu

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.node_settings import GyroNodeSettings
from dedrl_denoiser_node.settings import ACCELERATION_UNITS, GyroSettings
from selfnoise_common.errors import SettingError
from selfnoise_common.findings import Finding
from selfnoise_common.messages.headers import stamp_ns
from selfnoise_common.ros.feed import Wanted, message_class
from selfnoise_common.ros.inputs import Input, resolve_topics
from selfnoise_common.ros.node import SelfnoiseNode, run
from selfnoise_common.ros.outputs import Output
from selfnoise_common.ros.parameters import Configuration, naming

_LINGER = 0.05  # s, in which a standby topic at 1 kHz gathers one batch
# North-east-down is the z-up world turned half a circle about x, which changes the sign of y and z.
_NED_COVARIANCE_SIGNS = np.outer([1, -1, -1], [1, -1, -1]).ravel()
_UNSTAMPED = Finding("imu_unstamped", "the Imu messages have no stamps: using the times at which they arrive")
_FRAMELESS = Finding("imu_frameless", "the Imu messages have no frame_id, so no transform is published")


class DedrlDenoiserNode(SelfnoiseNode):
    def __init__(self) -> None:
        super().__init__("dedrl_denoiser_node", (GyroNodeSettings, GyroSettings), GyroState)
        settings = self.configuration[GyroNodeSettings]
        self._tf: Output | None = None
        self.reconfigure(self.configuration, {"model"})
        self._denoised = self.output(Imu, "imu/data_denoised", settings.queue_size)
        self._poses = self.output(PoseStamped, "imu/attitude", settings.queue_size)
        self._pose = PoseStamped()
        self._stamped = self._frameless = False

        topics = resolve_topics(self, "imu_topic", settings.imu_topic)
        wanted = Wanted(["sensor_msgs/msg/Imu"], settings.queue_size)
        self._imu = Input(self, "imu_topic", topics, wanted, self._on_imu)
        self._imu.linger(_LINGER)
        self.start(self._imu)

    def reconfigure(self, new: Configuration, names: set[str]) -> None:
        settings, transforms = new[GyroNodeSettings], message_class("tf2_msgs/msg/TFMessage")
        if not settings.fixed_frame or settings.fixed_frame.startswith("/"):
            raise SettingError(f"fixed_frame must be a name with no leading slash, not {settings.fixed_frame!r}")
        if settings.publish_tf and not transforms:
            raise SettingError("publish_tf needs the package tf2_msgs, which is not installed")
        if "model" in names:
            with naming("model"):
                self._denoiser = GyroDenoiser(load_model(settings.model) if settings.model else None, new[GyroSettings])
        elif new[GyroSettings] != self.configuration[GyroSettings]:
            self._denoiser.configure(new[GyroSettings])
        if settings.publish_tf and not self._tf:
            self._tf = self.output(transforms, "/tf", 100)
        self._settings, self._acceleration_unit = settings, ACCELERATION_UNITS[new[GyroSettings].acceleration_unit]

    def reset(self) -> None:
        self._denoiser.reset()

    def _on_imu(self, message: Imu, arrival: int) -> None:
        """Overwrite the message with the estimate and send it on: building another costs more than the filter."""
        stamp = stamp_ns(message)
        if stamp:
            self._stamped = True
        elif not self._stamped and self._imu.received > 1:  # simulated time may really start at zero
            stamp = arrival
        rate, acceleration, attitude = message.angular_velocity, message.linear_acceleration, message.orientation
        estimate = self._denoiser.step(
            stamp, (rate.x, rate.y, rate.z), (acceleration.x, acceleration.y, acceleration.z)
        )
        rate.x, rate.y, rate.z = estimate.rate.tolist()
        acceleration.x, acceleration.y, acceleration.z = estimate.acceleration.tolist()
        w, x, y, z = estimate.attitude.tolist()
        covariance = estimate.attitude_covariance
        if self._settings.world_frame == "ned":
            w, x, y, z, covariance = -x, w, -z, y, covariance * _NED_COVARIANCE_SIGNS
        attitude.w, attitude.x, attitude.y, attitude.z = w, x, y, z
        message.orientation_covariance[:] = covariance
        if self.failing:
            message.orientation_covariance[0] = -1  # "no orientation": other nodes do not read the log
        message.angular_velocity_covariance[:] = estimate.rate_covariance
        given = message.linear_acceleration_covariance
        if not (given[0] >= 0 and sum(given.tolist()) < np.inf):
            given[:] = 0  # "unknown": -1 would say that there is no acceleration
        given *= self._acceleration_unit**2
        self._denoised.publish(message)
        if self.failing:
            return  # a pose or a transform cannot be marked as unusable

        if self._poses.subscribers:
            pose = self._pose
            pose.header.stamp, pose.header.frame_id = message.header.stamp, self._settings.fixed_frame
            pose.pose.orientation = attitude
            self._poses.publish(pose)
        self._frameless = self._settings.publish_tf and not message.header.frame_id
        if self._tf and self._settings.publish_tf and not self._frameless:
            self._tf.publish(self._tf.kind(transforms=[self._transform(message)]))

    def _transform(self, message: Imu) -> TransformStamped:
        transform = TransformStamped()
        parent, child, attitude = self._settings.fixed_frame, message.header.frame_id.lstrip("/"), message.orientation
        if self._settings.reverse_tf:
            parent, child = child, parent
            attitude = type(attitude)(w=attitude.w, x=-attitude.x, y=-attitude.y, z=-attitude.z)
        transform.header.stamp, transform.header.frame_id, transform.child_frame_id = (
            message.header.stamp,
            parent,
            child,
        )
        transform.transform.rotation = attitude
        return transform

    def findings(self) -> list[Finding]:
        unstamped = self._imu.received > 1 and not self._stamped
        return (
            self._imu.findings() + self._denoiser.findings() + [_UNSTAMPED] * unstamped + [_FRAMELESS] * self._frameless
        )

    def state(self) -> GyroState:
        status = self._denoiser.status()
        faults = {code: count for code, count in status.faults.items() if count}
        return GyroState(
            model=self._settings.model,
            model_in_use=status.model_in_use,
            bias=np.array(status.bias, np.float64),
            bias_sigma=np.array(status.bias_sigma, np.float64),
            at_rest=status.at_rest,
            sample_rate=status.sample_rate,
            received=self._imu.received,
            dropped=self._imu.dropped,
            faults=list(faults),
            fault_counts=list(faults.values()),
        )


def main() -> int:
    return run(DedrlDenoiserNode)
