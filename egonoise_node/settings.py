"""Settings of the default method."""

from dataclasses import dataclass

from selfnoise_common.settings import Settings, setting


@dataclass(frozen=True)
class SuppressorSettings(Settings):
    max_attenuation: float = setting(
        60.0,
        "The most that any sound is turned down: less leaves more noise and a more natural voice",
        unit="dB",
        bounds=(0, 100),
        live=True,
    )
    network: bool = setting(
        True, "Let the network make the filter; without it, a Wiener filter uses the noise model alone", live=True
    )


@dataclass(frozen=True)
class TuningSettings(Settings):
    tuning_steps: int = setting(250, "With --speech: steps of fine-tuning, about three a second", bounds=(1, 100_000))
