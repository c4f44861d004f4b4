"""`selfnoise play`."""

import argparse
from pathlib import Path

from selfnoise_cli.options import add_settings, read_settings
from selfnoise_cli.player.settings import PlaySettings
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings import open_recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, metavar="RECORDING")
    add_settings(parser, PlaySettings)
    add_settings(parser, SceneSettings)
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help="remappings and the like, for ROS")


def run(arguments: argparse.Namespace) -> None:
    settings, scene = read_settings(arguments, PlaySettings), read_settings(arguments, SceneSettings)
    recording = open_recording(arguments.recording)

    from selfnoise_cli.player.playing import play

    play(recording, settings, scene, ["--ros-args", *arguments.ros_args])
