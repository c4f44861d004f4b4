"""Drivers' messages, and bags of them, made with rosbags' own writers."""

import io

import numpy as np
import soundfile
from rosbags import rosbag1, rosbag2

from selfnoise_common.recordings.bags.types import typestore

START = 1_700_000_000.0


class Messages:
    """Times are in seconds."""

    def __init__(self, ros1=False):
        self.ros1 = ros1

    def make(self, kind, *fields, mgonzs13=False):
        return typestore(self.ros1, mgonzs13).types[kind.replace("/", "/msg/")](*fields)

    def header(self, time, frame=""):
        stamp = self.make("builtin_interfaces/Time", int(time), round(time % 1 * 1e9))
        return self.make("std_msgs/Header", *[0] * self.ros1, stamp, frame)

    def imu(self, time, rate, acceleration=(0, 0, 9.81), frame="base"):
        rate, acceleration = (self.make("geometry_msgs/Vector3", *vector) for vector in (rate, acceleration))
        turn, unknown = self.make("geometry_msgs/Quaternion", 0, 0, 0, 1), np.full(9, -1.0)
        return self.make(
            "sensor_msgs/Imu", self.header(time, frame), turn, unknown, rate, unknown, acceleration, unknown
        )

    def pose(self, kind, time, position, xyzw):
        header, turn = self.header(time), self.make("geometry_msgs/Quaternion", *xyzw)
        if kind == "TransformStamped":
            transform = self.make("geometry_msgs/Transform", self.make("geometry_msgs/Vector3", *position), turn)
            return self.make("geometry_msgs/TransformStamped", header, "body", transform)
        pose = self.make("geometry_msgs/Pose", self.make("geometry_msgs/Point", *position), turn)
        if kind == "PoseStamped":
            return self.make("geometry_msgs/PoseStamped", header, pose)
        still = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        pose = self.make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        twist = self.make("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
        return self.make("nav_msgs/Odometry", header, "body", pose, twist)

    def joints(self, time, names, position=(), velocity=()):
        arrays = (np.array(values, dtype=float) for values in (position, velocity, ()))
        return self.make("sensor_msgs/JointState", self.header(time), list(names), *arrays)

    def esc_status(self, time, speeds):
        items = [self.make("mavros_msgs/ESCStatusItem", self.header(time), rpm, 16, 1) for rpm in speeds]
        return self.make("mavros_msgs/ESCStatus", self.header(time), items)

    def esc_telemetry(self, times, speeds):
        items = [
            self.make("mavros_msgs/ESCTelemetryItem", self.header(time), 30, 16, 1, 0, rpm, 1)
            for time, rpm in zip(times, speeds, strict=True)
        ]
        return self.make("mavros_msgs/ESCTelemetry", self.header(max(times)), items)

    def audio(self, data, time=None):
        audio = self.make("audio_common_msgs/AudioData", np.frombuffer(data, np.uint8))
        return audio if time is None else self.make("audio_common_msgs/AudioDataStamped", self.header(time), audio)

    def info(self, rate=16000, channels=1, sample_format="S16LE", coding="wave"):
        return self.make("audio_common_msgs/AudioInfo", channels, rate, sample_format, 128, coding)

    def nao(self, time, frames, channel_map=(3, 5, 0, 2)):
        channels = np.array(channel_map, np.uint8)
        return self.make("naoqi_bridge_msgs/AudioBuffer", self.header(time), 48000, channels, frames.ravel())

    def mgonzs13(self, time, frames, code, rate=16000):
        arrays = [
            frames.ravel() if frames.dtype == kind else np.zeros(0, kind) for kind in ("f4", "i4", "i2", "i1", "u1")
        ]
        data = self.make("audio_common_msgs/AudioData", *arrays, mgonzs13=True)
        info = self.make("audio_common_msgs/AudioInfo", code, frames.shape[1], rate, len(frames), mgonzs13=True)
        audio = self.make("audio_common_msgs/Audio", data, info, mgonzs13=True)
        return self.make("audio_common_msgs/AudioStamped", self.header(time), audio, mgonzs13=True)


def write_bag(folder, form, entries):
    """Write (topic, arrival, message) in the order given. `form` is such as bag, bag+lz4, db3+file or mcap+storage."""
    storage, _, compression = form.upper().partition("+")
    ros1 = storage == "BAG"
    path = folder / ("run.bag" if ros1 else "run")
    if ros1:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 2**14
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        plugin = rosbag2.StoragePlugin["MCAP" if storage == "MCAP" else "SQLITE3"]
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for topic, arrival, message in entries:
            kind = message.__msgtype__
            store = typestore(ros1, kind.endswith("/AudioStamped"))
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
            writer.write(connections[topic], round(arrival * 1e9), serialize(message, kind))
    return path


def hum(rate, seconds, seed=0):
    """Tones over a little noise, at a robot's level."""
    random = np.random.default_rng(seed)
    time = np.arange(round(rate * seconds)) / rate
    tones = sum(0.08 * np.sin(2 * np.pi * hertz * time) for hertz in random.uniform(150, 1500, 4))
    return tones + 0.002 * random.standard_normal(len(time))


def compressed(samples, rate, container="MP3"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=container)
    return file.getvalue()


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]
