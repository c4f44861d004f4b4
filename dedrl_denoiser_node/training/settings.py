"""What a user can choose about gyro training."""

from dataclasses import dataclass

from selfnoise_common.settings import Settings, setting


@dataclass(frozen=True)
class TrainingSettings(Settings):
    method: str = setting(
        "supervised", "how unlabelled data is used", choices=("dedrlssl", "mean-teacher", "supervised")
    )
    labeled_fraction: float = setting(
        1.0, "keep the ground truth of only this first part of each recording; 0 ignores it", bounds=(0.0, 1.0)
    )
    seed: int = setting(0, "the seed of all that is random", bounds=(0, 2**32 - 1))
    steps: int = setting(200, "optimiser steps, in both phases together", bounds=(1, 1_000_000))
    memory: bool = setting(True, "let the network remember what it has seen of a run's bias")


@dataclass(frozen=True)
class SourceSettings(Settings):
    """Where a recording's IMU and ground truth are, for training and for evaluation."""

    topic: str = setting("", "the IMU's topic, if a bag has several")
    truth_topic: str = setting("", "the ground truth's topic, if a bag has several")
    align: bool = setting(True, "estimate the truth's time offset and mounting rotation, and take them off")
