"""Play a EuRoC bag or zip through the gyro node, beside the raw gyro's attitude and the truth."""

from ament_index_python.packages import get_package_share_path
from launch.actions import DeclareLaunchArgument, Shutdown, TimerAction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

SHARE = get_package_share_path("selfnoise")


def generate_launch_description() -> LaunchDescription:
    model = {"model": ParameterValue(LaunchConfiguration("model"), value_type=str)}
    denoised = Node(
        package="selfnoise",
        executable="dedrl_denoiser_node",
        name="dedrl_denoiser_node",
        parameters=[SHARE / "config" / "euroc.yaml", model],
        output="screen",
        on_exit=Shutdown(),
    )
    # With no model and an open loop, the same node integrates the raw gyro.
    raw = Node(
        package="selfnoise",
        executable="dedrl_denoiser_node",
        name="raw_gyro",
        parameters=[{"open_loop": True}],
        remappings=[("imu/attitude", "imu/attitude_raw"), ("imu/data_denoised", "imu/data_integrated")],
        output="screen",
    )
    player = Node(
        package="selfnoise",
        executable="selfnoise",
        arguments=["play", LaunchConfiguration("bag"), "--speed", LaunchConfiguration("speed"), "--subscribers", "2"],
        output="screen",
        on_exit=[TimerAction(period=1.0, actions=[Shutdown(reason="the recording has ended")])],
    )
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(SHARE / "resource" / "euroc.rviz")],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A EuRoC bag, zip or folder"),
            DeclareLaunchArgument("model", default_value="euroc", description="A model file, or euroc or tumvi"),
            DeclareLaunchArgument("speed", default_value="1", description="How many times faster than real time"),
            DeclareLaunchArgument("rviz", default_value="false", description="Open RViz"),
            denoised,
            raw,
            player,
            rviz,
        ]
    )
