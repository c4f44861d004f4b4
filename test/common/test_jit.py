import os
import subprocess
import sys

import pytest


@pytest.fixture
def answer(tmp_path):
    """What a kernel returns that takes a constant from another file, in a new process."""
    (tmp_path / "sample").mkdir()
    (tmp_path / "sample/__init__.py").write_text(
        "from selfnoise_common.jit import kernel\nfrom sample.value import VALUE\n@kernel\ndef get(): return VALUE"
    )
    (tmp_path / "coverage.py").write_text("")  # like an old one, it lacks what numba looks for

    def run(value, cache):
        (tmp_path / "sample/value.py").write_text(f"VALUE = {value}")
        line = [sys.executable, "-B", "-c", "import sample; print(sample.get())"]
        return int(subprocess.check_output(line, cwd=tmp_path, env=os.environ | {"XDG_CACHE_HOME": str(cache)}))

    return run


def test_the_cache_is_outside_the_package_and_never_stale(answer, tmp_path):
    assert [answer(value, tmp_path / "cache") for value in (1, 2)] == [1, 2]
    assert list((tmp_path / "cache/selfnoise").rglob("*.nbc"))
    assert not list((tmp_path / "sample").rglob("*.nb?"))


def test_kernels_run_with_no_cache_to_write_to(answer, tmp_path):
    (tmp_path / "file").touch()
    assert answer(3, tmp_path / "file") == 3


def test_compiling_keeps_no_optimiser_in_memory():
    script = """import selfnoise_common.jit
from llvmlite import binding
binding.initialize_native_target()
machine = binding.Target.from_default_triple().create_target_machine()
for _ in range(2):
    for _ in range(300):
        binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3)).getModulePassManager()
    print(open("/proc/self/status").read().split("VmRSS:")[1].split()[0])"""
    before, after = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert after - before < 3000  # kB
