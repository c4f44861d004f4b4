"""A plain rclpy node: it subscribes and publishes as ours does, and computes nothing.

python bench/relay.py gyro|audio [--ros-args ...]
"""

import sys
from contextlib import suppress

import rclpy
from audio_common_msgs.msg import AudioDataStamped
from geometry_msgs.msg import PoseStamped
from naoqi_bridge_msgs.msg import AudioBuffer
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState


def relay_imu(node: Node) -> None:
    rates, poses = (
        node.create_publisher(Imu, "imu/data_denoised", 1000),
        node.create_publisher(PoseStamped, "imu/attitude", 1000),
    )
    pose = PoseStamped()

    def forward(message: Imu) -> None:
        rates.publish(message)
        pose.header = message.header
        poses.publish(pose)

    node.create_subscription(Imu, "imu/data", forward, 1000)


def relay_audio(node: Node) -> None:
    output = node.create_publisher(AudioDataStamped, "audio_denoised", 200)

    def forward(message: AudioBuffer) -> None:
        mono = AudioDataStamped(header=message.header)
        mono.audio.data.frombytes(message.data[:: len(message.channel_map)].tobytes())
        output.publish(mono)

    node.create_subscription(AudioBuffer, "audio", forward, 200)
    node.create_subscription(JointState, "joint_states", lambda message: None, 2000)


if __name__ == "__main__":
    rclpy.init()
    relay = Node("relay")
    {"gyro": relay_imu, "audio": relay_audio}[sys.argv[1]](relay)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(relay)
