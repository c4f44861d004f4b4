import pytest

launch_pytest = pytest.importorskip("launch_pytest", reason="needs launch and launch_pytest, which the ROS wheels lack")

from ament_index_python.packages import get_package_share_path  # noqa: E402
from geometry_msgs.msg import PoseStamped  # noqa: E402
from launch.actions import IncludeLaunchDescription  # noqa: E402
from launch_ros.actions import PushRosNamespace  # noqa: E402
from selfnoise.msg import GyroState  # noqa: E402

from dedrl_denoiser_node.simulation import simulate  # noqa: E402
from launch import LaunchDescription  # noqa: E402
from selfnoise_cli.demo.robot import write_imu  # noqa: E402


def including(ros, name, **arguments):
    path = get_package_share_path("selfnoise") / "launch" / name
    include = IncludeLaunchDescription(str(path), launch_arguments=arguments.items())
    return LaunchDescription([PushRosNamespace(ros.namespace), include, launch_pytest.actions.ReadyToTest()])


@launch_pytest.fixture
def profile(ros, arguments):
    return including(ros, "selfnoise.launch.py", **arguments)


@launch_pytest.fixture
def euroc(ros, tmp_path):
    write_imu(tmp_path / "flight", simulate("handheld", seconds=16))
    return including(ros, "euroc.launch.py", bag=str(tmp_path / "flight"), speed="2")


@pytest.mark.launch(fixture=profile)
@pytest.mark.parametrize(
    ("arguments", "nodes", "topic"),
    [
        ({}, {"dedrl_denoiser_node", "egonoise_node"}, "imu/data"),
        ({"robot": "nao"}, {"dedrl_denoiser_node", "egonoise_node"}, "naoqi_driver/imu/torso"),
        ({"robot": "drone", "audio": "false", "gyro_model": "tumvi"}, {"dedrl_denoiser_node"}, "mavros/imu/data_raw"),
        ({"config": "config/euroc.yaml"}, {"dedrl_denoiser_node"}, "imu0"),
    ],
)
def test_a_profile_starts_its_nodes_on_its_topics(ros, arguments, nodes, topic):
    states = ros.collect(GyroState, "dedrl_denoiser_node/state")
    ros.wait(lambda: len(states) >= 3 and ros.nodes >= nodes, "the nodes")
    assert ros.nodes == nodes | {"listener"}
    assert ros.node.count_subscribers(f"{ros.namespace}/{topic}") == 1
    assert states[0].model == arguments.get("gyro_model", "euroc" if "config" in arguments else "")


@pytest.mark.launch(fixture=euroc)
def test_euroc_gives_the_three_attitudes(ros):
    denoised, raw, true = (ros.collect(PoseStamped, f"imu/attitude{suffix}") for suffix in ("", "_raw", "_true"))
    ros.wait(lambda: min(len(denoised), len(raw)) > 1000 and len(true) > 250, "the attitudes")
    assert {messages[-1].header.frame_id for messages in (denoised, raw, true)} == {"odom"}
    assert denoised[-1].pose != raw[-1].pose
