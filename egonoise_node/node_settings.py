"""The audio node's own parameters."""

from dataclasses import dataclass

from selfnoise_common.limits import MAX_QUEUE
from selfnoise_common.settings import Settings, setting


@dataclass(frozen=True)
class AudioNodeSettings(Settings):
    model: str = setting("", "File from `selfnoise audio train`; with none, the node is a general denoiser", live=True)
    ratios: str = setting(
        "", "MOTOR=N entries with spaces between them: each fundamental in cycles per revolution", live=True
    )
    audio_topic: str = setting("audio", "Audio topic, or several: the first that delivers is used")
    audio_info_topic: str = setting("", "AudioInfo topic; by default audio_info beside the audio topic")
    motor_topic: str = setting("joint_states", "Motor topic, or several: the first that delivers is used")
    motor_wait: float = setting(
        0.05, "Longest that sound waits for the motor data of its time", unit="s", bounds=(0, 1), live=True
    )
    queue_size: int = setting(200, "Audio messages that may wait before the oldest is dropped", bounds=(1, MAX_QUEUE))
