"""Which sound and motor data to use, and how to read audio that does not describe itself."""

from dataclasses import dataclass

from selfnoise_common.errors import SettingError
from selfnoise_common.limits import MAX_CHANNELS, MAX_SOUND_RATE, MIN_SOUND_RATE
from selfnoise_common.messages.pcm import FORMATS
from selfnoise_common.settings import Settings, setting


@dataclass(frozen=True)
class AudioSettings(Settings):
    """How to decode audio. What the stream or its AudioInfo says about itself comes before these."""

    channel: int = setting(
        -1,
        "Channel to use, from 0; -1 takes a NAO's front microphone, or else the first",
        bounds=(-1, MAX_CHANNELS - 1),
    )
    sample_rate: int = setting(
        0,
        "Rate of PCM that comes with no AudioInfo; 0 works it out from the pace of the data",
        unit="Hz",
        bounds=(0, MAX_SOUND_RATE),
    )
    channels: int = setting(
        0, "Channels in PCM that comes with no AudioInfo; 0 works it out from the data", bounds=(0, MAX_CHANNELS)
    )
    sample_format: str = setting(
        "auto",
        "Format of PCM that comes with no AudioInfo; auto works it out from the data",
        choices=("auto", *FORMATS),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.sample_rate < MIN_SOUND_RATE:
            raise SettingError(f"sample_rate must be 0 or at least {MIN_SOUND_RATE} Hz, not {self.sample_rate}")


@dataclass(frozen=True)
class SceneSettings(AudioSettings):
    """How to get sound and motor data from a recording."""

    topic: str = setting("", "A bag's audio topic, if it has several")
    motor_topic: str = setting("", "A bag's motor topics, with commas between them, if it has several; or none")
