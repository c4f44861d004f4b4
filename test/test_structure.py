"""The rules that hold the tree together: which way imports point, and docs that agree with the source."""

import ast
import re
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parent.parent
HALVES = {"dedrl_denoiser_node", "egonoise_node"}
BELOW = {"selfnoise_common": set(), **{half: {"selfnoise_common"} for half in HALVES}}
BELOW["selfnoise_cli"] = {"selfnoise_common", *HALVES}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield node.module


IMPORTS = {
    path.relative_to(ROOT).as_posix(): {name.partition(".")[0] for name in imports(path)}
    for package in BELOW
    for path in (ROOT / package).rglob("*.py")
}


def test_imports_point_one_way():
    for path, names in IMPORTS.items():
        package = path.partition("/")[0]
        assert names & set(BELOW) <= {package, *BELOW[package]}, path


@pytest.mark.parametrize(
    ("library", "places"),
    [("torch", r"\w+/training/"), ("rclpy", r"\w+_node/node|selfnoise_common/ros/|selfnoise_cli/player/")],
)
def test_heavy_libraries_stay_in_their_places(library, places):
    users = [path for path, names in IMPORTS.items() if library in names]
    assert users
    assert [path for path in users if not re.match(places, path)] == []


def test_what_a_node_runs_loads_no_heavy_library():
    script = (
        "import sys, dedrl_denoiser_node.denoiser, egonoise_node.live, selfnoise_common.messages.motors;"
        "print(*{'torch', 'matplotlib', 'rosbags', 'av', 'rclpy', 'scipy.signal', 'scipy.linalg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_every_library_is_declared_and_pinned():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    declared = set(re.findall(r"(?m)^[\w.]+", setup["options"]["install_requires"])) | {"torch"}
    pinned = set(re.findall(r"(?m)^([\w-]+)==", (ROOT / "requirements/pins.txt").read_text()))
    assert {re.sub("[_.]", "-", name) for name in declared} <= pinned
    ros = {"selfnoise", *re.findall(r"depend>(\w+)<", (ROOT / "package.xml").read_text())}
    used = set().union(*IMPORTS.values()) - set(BELOW) - sys.stdlib_module_names - ros - {"compression"}
    assert used == {name.partition(".")[0] for name in declared}


def test_the_settings_page_is_that_of_the_declarations():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/settings_page.py"], text=True)
    assert (ROOT / "docs/settings.md").read_text() == page


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_rviz_layouts_use_stock_displays_and_the_nodes_topics():
    topics = set()
    for path in (ROOT / "resource").glob("*.rviz"):
        for display in yaml.safe_load(path.read_text())["Visualization Manager"]["Displays"]:
            assert display["Class"] in {f"rviz_default_plugins/{name}" for name in ("Grid", "Pose", "Image")}
            topics |= {display["Topic"]["Value"]} if "Topic" in display else set()
    assert topics == {"imu/attitude", "imu/attitude_raw", "imu/attitude_true", "egonoise_node/spectrogram"}
