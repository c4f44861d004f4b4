"""Bring the checkout's workspace up to date, and print its path. Standard library only: nothing is installed yet.

A workspace holds a virtual environment and a colcon build. It uses the sourced ROS 2 if there is one, and the
community's wheels otherwise. Each step runs again only when the files that it depends on change.
"""

import fcntl
import hashlib
import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REQUIREMENTS = ROOT / "requirements"
DISTRIBUTION = os.environ.get("ROS_DISTRO", "")
WORKSPACE = ROOT / ".workspace" / (DISTRIBUTION or "wheels")
VENV = WORKSPACE / "venv"
LOG = WORKSPACE / "set-up.log"
TOO_OLD = ("melodic", "noetic", "foxy", "galactic", "humble", "iron")

INTERFACE_MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>Stands in for a driver's messages.</description>
  <maintainer email="maintainers@selfnoise.invalid">selfnoise</maintainer><license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group><export><build_type>ament_cmake</build_type></export>
</package>
"""
INTERFACE_BUILD = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(package ament_cmake rosidl_default_generators std_msgs geometry_msgs)
  find_package(${{package}} REQUIRED)
endforeach()
file(GLOB messages RELATIVE ${{PROJECT_SOURCE_DIR}} msg/*.msg)
rosidl_generate_interfaces({name} ${{messages}} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""


def check_machine() -> None:
    without_ros = "Without ROS, `pip install .` still gives the selfnoise command."
    if sys.platform != "linux":
        sys.exit(f"selfnoise: the nodes need Linux, and this is {platform.system()}. {without_ros}")
    if DISTRIBUTION in TOO_OLD:
        sys.exit(
            f"selfnoise: ROS {DISTRIBUTION} is too old. Source Jazzy or later, or use a shell with no ROS sourced."
        )
    if DISTRIBUTION and not (find_spec("rclpy") and find_spec("numpy")):
        sys.exit(
            f"selfnoise: {sys.executable} lacks rclpy or numpy. Set PYTHON to the one that ROS {DISTRIBUTION} uses."
        )
    if not DISTRIBUTION and not (platform.machine() == "x86_64" and (3, 10) <= sys.version_info[:2] <= (3, 13)):
        sys.exit(
            f"selfnoise: the ROS 2 wheels need x86-64 and Python 3.10 to 3.13, not {platform.machine()} and "
            f"{platform.python_version()}. Source ROS 2 Jazzy or later, or set PYTHON to another Python. {without_ros}"
        )
    missing = [tool for tool in ("cc", "c++", "make", "cmake") if not shutil.which(tool)]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append("the Python headers")
    if missing:
        sys.exit(
            f"selfnoise: building the ROS messages needs {', '.join(missing)}. "
            "On Debian or Ubuntu: sudo apt install build-essential cmake python3-dev python3-venv"
        )


def run(*command: str | Path) -> None:
    environment = os.environ | {
        "PATH": f"{VENV / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "AMENT_PREFIX_PATH": os.environ.get("AMENT_PREFIX_PATH", str(VENV)),
        "CMAKE_PREFIX_PATH": os.environ.get("CMAKE_PREFIX_PATH", str(VENV)),
        "VIRTUAL_ENV": str(VENV),
    }
    with LOG.open("a") as log:
        status = subprocess.run(command, cwd=WORKSPACE, env=environment, stdout=log, stderr=log).returncode
    if status:
        print(*LOG.read_text(errors="replace").splitlines()[-15:], sep="\n", file=sys.stderr)
        sys.exit(f"selfnoise: the set-up failed; its whole output is in {LOG}")


def start_afresh() -> None:
    """A virtual environment cannot be moved, or given another Python."""
    shutil.rmtree(WORKSPACE)
    WORKSPACE.mkdir()


def install_libraries() -> None:
    pins = (REQUIREMENTS / "pins.txt").read_text()
    wanted = ["-r", str(REQUIREMENTS / "development.txt")]
    if DISTRIBUTION:
        # A distribution's messages are compiled against its numpy, and its scipy and matplotlib go with that.
        pins = re.sub(r"(?m)^(numpy|scipy|matplotlib|contourpy|scikit-learn)==.*\n", "", pins)
        pins += f"numpy=={importlib.metadata.version('numpy')}\n"
    else:
        wanted += ["-r", str(REQUIREMENTS / "ros-wheels.txt")]
    (WORKSPACE / "pins.txt").write_text(pins)
    run(sys.executable, "-m", "venv", *(["--system-site-packages"] if DISTRIBUTION else []), VENV)
    run(VENV / "bin/python", "-m", "pip", "install", "--constraint", "pins.txt", *wanted)
    repair_include_paths(VENV)


def repair_include_paths(venv: Path) -> None:
    """The ROS wheels' CMake files name the Python and numpy headers of the machine that built them."""
    packages = sysconfig.get_path("purelib", "posix_prefix", {"base": str(venv)})
    for path in venv.glob("share/*/cmake/*_pyExport.cmake"):
        text = re.sub(r'/opt/python/[^;"]*/include/python[\d.]+', sysconfig.get_path("include"), path.read_text())
        headers = next(Path(packages).glob("numpy/*core/include"))
        path.write_text(re.sub(r'/opt/python/[^;"]*/numpy/_?core/include', str(headers), text))


def colcon(name: str, install: str, sources: Iterable[Path]) -> None:
    places = ["--build-base", f"build/{name}", "--install-base", install, "--paths", *sources]
    python = f"-DPython3_EXECUTABLE={VENV / 'bin/python'}"
    shutil.rmtree(WORKSPACE / "build" / name, ignore_errors=True)
    run(VENV / "bin/python", "-m", "colcon", "build", "--symlink-install", *places, "--cmake-args", python)


def real_drivers() -> list[str]:
    """The drivers' message packages that are sourced, which ours must not hide."""
    prefixes = [Path(prefix) for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]
    others = [prefix for prefix in prefixes if not prefix.is_relative_to(WORKSPACE)]
    names = sorted(path.name for path in (ROOT / "interfaces/base").iterdir())
    return [name for name in names if any((prefix / "share" / name).is_dir() for prefix in others)]


def build_interfaces() -> None:
    """Build the drivers' messages that ROS lacks. Two drivers share a package name, so one gets its own overlay."""
    for name in real_drivers():
        shutil.rmtree(WORKSPACE / "install" / name, ignore_errors=True)
    for family, install in (("base", "install"), ("mgonzs13", "install-mgonzs13")):
        folder = WORKSPACE / "src" / family
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(ROOT / "interfaces" / family, folder)
        packages = [path for path in folder.iterdir() if family != "base" or path.name not in real_drivers()]
        for package in packages:
            (package / "package.xml").write_text(INTERFACE_MANIFEST.format(name=package.name))
            (package / "CMakeLists.txt").write_text(INTERFACE_BUILD.format(name=package.name))
        if packages:
            colcon(family, install, packages)


def build_package() -> None:
    colcon("selfnoise", "install", [ROOT])


def update(step: Callable[[], None], news: str, *patterns: str, facts: object = None) -> None:
    """Run `step` unless it has already succeeded, with these `facts`, on the files that `patterns` match."""
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    digest = hashlib.sha256(repr([facts, *((path, path.read_bytes()) for path in paths)]).encode()).hexdigest()
    stamp = WORKSPACE / f"{step.__name__}.done"
    if stamp.exists() and stamp.read_text() == digest:
        return
    check_machine()
    print(f"selfnoise: {news}", file=sys.stderr, flush=True)
    stamp.unlink(missing_ok=True)
    step()
    stamp.write_text(digest)


def main() -> None:
    WORKSPACE.mkdir(parents=True, exist_ok=True)
    with (WORKSPACE.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        update(start_afresh, f"setting up {WORKSPACE}", facts=(ROOT, sys.base_prefix, sys.version_info[:2]))
        requirements = (f"requirements/{name}.txt" for name in ("pins", "development", "ros-wheels"))
        update(install_libraries, "installing the Python libraries (a few minutes, once)", *requirements)
        update(build_interfaces, "building the drivers' messages", "interfaces/*/*/msg/*.msg", facts=real_drivers())
        package = ("CMakeLists.txt", "package.xml", "scripts/*.in", "msg/*", "config/*", "launch/*.py", "resource/*")
        update(build_package, "building the ROS package", *package)
    print(WORKSPACE)


if __name__ == "__main__":
    main()
