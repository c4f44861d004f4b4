"""Start the nodes that a profile has a section for: `robot:=nao`, or `config:=my_robot.yaml`."""

from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_path
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription

SHARE = get_package_share_path("selfnoise")
EXECUTABLES = {"gyro": "dedrl_denoiser_node", "audio": "egonoise_node"}


def nodes(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    profile = Path(given["config"] or SHARE / "config" / f"{given['robot']}.yaml").expanduser()
    sections = {name.rpartition("/")[2] for name in yaml.safe_load(profile.read_text()) or {}}
    # A file with nothing but wildcards is for both nodes.
    listed = sections & set(EXECUTABLES.values()) or set(EXECUTABLES.values())
    actions: list[Action] = []
    for half, executable in EXECUTABLES.items():
        if given[half] == "false" or (given[half] == "auto" and executable not in listed):
            continue
        overrides = {"use_sim_time": True} if given["use_sim_time"] == "true" else {}
        if model := given[f"{half}_model"]:
            overrides["model"] = ParameterValue(model, value_type=str)
        parameters = [profile, overrides] if overrides else [profile]
        actions.append(
            Node(
                package="selfnoise",
                executable=executable,
                name=executable,
                namespace=given["namespace"],
                parameters=parameters,
                output="screen",
                on_exit=lambda event, _: Shutdown(reason="a node failed") if event.returncode else None,
            )
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    robots = sorted(path.stem for path in (SHARE / "config").glob("*.yaml"))
    switch, automatic = ["true", "false"], ["auto", "true", "false"]
    return LaunchDescription(
        [
            DeclareLaunchArgument("robot", default_value="default", choices=robots, description="A shipped profile"),
            DeclareLaunchArgument("config", default_value="", description="A profile of your own, instead"),
            DeclareLaunchArgument("gyro", default_value="auto", choices=automatic, description="Start the gyro node"),
            DeclareLaunchArgument("audio", default_value="auto", choices=automatic, description="Start the audio node"),
            DeclareLaunchArgument("gyro_model", default_value="", description="A model file, or euroc or tumvi"),
            DeclareLaunchArgument("audio_model", default_value="", description="A model file"),
            DeclareLaunchArgument("namespace", default_value="", description="The nodes' namespace"),
            DeclareLaunchArgument("use_sim_time", default_value="false", choices=switch, description="Follow /clock"),
            DeclareLaunchArgument("rviz", default_value="false", choices=switch, description="Open RViz"),
            OpaqueFunction(function=nodes),
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=LaunchConfiguration("namespace"),
                arguments=["-d", str(SHARE / "resource" / "selfnoise.rviz")],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
        ]
    )
