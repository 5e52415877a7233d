"""The build is right whatever flags and whichever Python it is given."""

import platform
import shutil
import subprocess
import sys
import sysconfig

import pytest

hatch_build = pytest.importorskip("hatch_build")


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no compiler")
@pytest.mark.parametrize("flag", ["-Ofast", "-ffast-math", "-funsafe-math-optimizations"])
@pytest.mark.parametrize("variable", ["CXX", "CXXFLAGS"])
def test_fast_math_reaches_neither_the_kernels_nor_the_process(
    tmp_path, monkeypatch, variable, flag
):
    (tmp_path / "kernel.cc").touch()
    (tmp_path / "handlers.cc").write_text("static_assert(!__FINITE_MATH_ONLY__);")
    for name, value in {"CXX": "c++", "CXXFLAGS": ""}.items():
        monkeypatch.setenv(name, f"{value} {flag}" if name == variable else value)
    hatch_build.compile_library(tmp_path, tmp_path / "kernels.so")
    code = "import ctypes; ctypes.CDLL('./kernels.so'); print(float('1e-310') * 1)"
    printed = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == "1e-310"


@pytest.mark.parametrize(
    ("python", "tag"),
    [("macosx-10.9-universal2", "macosx_14_0_arm64"), ("linux-aarch64", "linux_aarch64")],
)
def test_a_wheel_names_the_architecture_that_was_built(monkeypatch, python, tag):
    monkeypatch.setattr(sysconfig, "get_platform", lambda: python)
    monkeypatch.setattr(platform, "mac_ver", lambda: ("14.5", ("", "", ""), "arm64"))
    assert hatch_build.platform_tag() == tag
