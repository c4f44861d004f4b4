"""How to play."""

from dataclasses import dataclass

from selfnoise_common.settings import Settings, setting


@dataclass(frozen=True)
class PlaySettings(Settings):
    speed: float = setting(1.0, "How many times faster than real time", bounds=(0.01, 1000))
    loop: bool = setting(False, "Start again at the end")
    subscribers: int = setting(
        1, "Subscribers to the IMU and the audio, together, to wait for at the start", bounds=(0, 100)
    )
    wait: float = setting(60.0, "Longest wait for them", unit="s", bounds=(0, 3600))
    imu_topic: str = setting("", "A bag's IMU topic, if it has several")
    truth_topic: str = setting("", "A bag's ground truth topic, if it has several")
