"""The installed nodes as processes, with this process talking to them over DDS."""

import os
from contextlib import ExitStack
from importlib.util import find_spec

import pytest

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(30 + os.getpid() % 60)


def pytest_pycollect_makemodule(module_path, parent):
    if not (find_spec("rclpy") and find_spec("selfnoise")):
        return NeedsRos.from_parent(parent, path=module_path)
    return None


class NeedsRos(pytest.Module):
    def collect(self):
        pytest.skip("needs ROS 2 and the built package: run scripts/test")


@pytest.fixture
def ros(tmp_path):
    from ros.harness import Harness

    from selfnoise_cli.player.listening import listening

    with listening() as listener, ExitStack() as stack:
        harness = Harness(listener, stack, tmp_path)
        yield harness
    print(harness.log)  # pytest shows it if the test failed
