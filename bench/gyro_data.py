"""The gyro data sets, and their split into training and test sequences."""

from functools import cache
from pathlib import Path

from results import data_folder

from dedrl_denoiser_node.training.runs import Run, load_runs
from dedrl_denoiser_node.training.settings import SourceSettings
from selfnoise_common.recordings import open_recording

_ROOMS = ("room1", "room3", "room5"), ("room2", "room4", "room6")
SPLITS = {
    "euroc": (
        ("MH_01_easy", "MH_03_medium", "MH_05_difficult", "V1_02_medium", "V2_01_easy", "V2_03_difficult"),
        ("MH_02_easy", "MH_04_difficult", "V2_02_medium", "V1_03_difficult", "V1_01_easy"),
    ),
    "tumvi": _ROOMS,
    "tumvi_raw": _ROOMS,
    "fetch": (("01_square", "04_eight", "05_random"), ("03_um", "08_origin")),
}


def training_paths(data_set: str) -> list[Path]:
    return [data_folder(data_set) / f"{name}.zip" for name in SPLITS[data_set][0]]


@cache
def training_runs(data_set: str, labeled_fraction: float = 1.0) -> list[Run]:
    return load_runs([open_recording(path) for path in training_paths(data_set)], labeled_fraction=labeled_fraction)


@cache
def test_runs(data_set: str) -> list[Run]:
    """Their truth is taken as published, like everyone else's figures."""
    recordings = [open_recording(data_folder(data_set) / f"{name}.zip") for name in SPLITS[data_set][1]]
    return load_runs(recordings, SourceSettings(align=False))
