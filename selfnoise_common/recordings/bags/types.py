"""The message types that bags are read and written with.

They are known by name, since sqlite3 bags from before Iron hold no definitions. A test holds the drivers' equal to
those in interfaces/, which is not installed.
"""

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMU = "sensor_msgs/msg/Imu"
AUDIO_STAMPED = "audio_common_msgs/msg/AudioDataStamped"
AUDIO_INFO = "audio_common_msgs/msg/AudioInfo"
MGONZS13_AUDIO = "audio_common_msgs/msg/AudioStamped"
AUDIO = {"audio_common_msgs/msg/AudioData", AUDIO_STAMPED, MGONZS13_AUDIO, "naoqi_bridge_msgs/msg/AudioBuffer"}
MOTORS = {"sensor_msgs/msg/JointState", "mavros_msgs/msg/ESCStatus", "mavros_msgs/msg/ESCTelemetry"}
POSES = {
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
}

_HEADER = "std_msgs/Header header; "
_DRIVER_TYPES = {
    "audio_common_msgs/msg/AudioData": "uint8[] data",
    AUDIO_STAMPED: _HEADER + "AudioData audio",
    AUDIO_INFO: "uint8 channels; uint32 sample_rate; string sample_format; uint32 bitrate; string coding_format",
    "naoqi_bridge_msgs/msg/AudioBuffer": _HEADER + "uint16 frequency; uint8[] channel_map; int16[] data",
    "mavros_msgs/msg/ESCStatusItem": _HEADER + "int32 rpm; float32 voltage; float32 current",
    "mavros_msgs/msg/ESCStatus": _HEADER + "ESCStatusItem[] esc_status",
    "mavros_msgs/msg/ESCTelemetryItem": _HEADER
    + "float32 temperature; float32 voltage; float32 current; float32 totalcurrent; int32 rpm; uint16 count",
    "mavros_msgs/msg/ESCTelemetry": _HEADER + "ESCTelemetryItem[] esc_telemetry",
}
_MGONZS13_TYPES = {
    "audio_common_msgs/msg/AudioData": "float32[] float32_data; int32[] int32_data; int16[] int16_data; "
    "int8[] int8_data; uint8[] uint8_data",
    AUDIO_INFO: "int32 format; int32 channels; int32 rate; int32 chunk",
    "audio_common_msgs/msg/Audio": "AudioData audio_data; AudioInfo info",
    MGONZS13_AUDIO: _HEADER + "Audio audio",
}


@cache
def typestore(ros1: bool, mgonzs13: bool = False) -> Typestore:
    """The standard types and the drivers'. The two audio_common_msgs share names, so a store has only one of them."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    types = {}
    for name, fields in (_MGONZS13_TYPES if mgonzs13 else _DRIVER_TYPES).items():
        types.update(get_types_from_msg(fields.replace("; ", "\n"), name))
    store.register(types)
    return store
