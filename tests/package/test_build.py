"""The build hook: the flags that it overrides, when it compiles, and how it tags a wheel."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

hatch_build = pytest.importorskip("hatch_build")

SOURCES = hatch_build.NATIVE / "src"
JAXLIB_HEADER = Path("xla/ffi/api/ffi.h")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Makes the working directory a project whose sources and jaxlib headers are empty."""
    if not shutil.which("c++"):
        pytest.skip("there is no compiler")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CXX", "c++")
    monkeypatch.setenv("CXXFLAGS", "")
    monkeypatch.setattr(hatch_build, "jaxlib_headers", lambda: tmp_path)
    for path in (SOURCES / "kernel.cc", SOURCES / "handlers.cc", JAXLIB_HEADER):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return tmp_path


@pytest.mark.parametrize("flag", ["-Ofast", "-ffast-math", "-funsafe-math-optimizations"])
@pytest.mark.parametrize("variable", ["CXX", "CXXFLAGS"])
def test_fast_math_reaches_neither_the_kernels_nor_the_process(
    project, monkeypatch, variable, flag
):
    (SOURCES / "handlers.cc").write_text("static_assert(!__FINITE_MATH_ONLY__);")
    monkeypatch.setenv(variable, f"{os.environ[variable]} {flag}")
    library = hatch_build.build(project)
    code = f"import ctypes; ctypes.CDLL({str(library)!r}); print(float('1e-310') * 1)"
    assert subprocess.check_output([sys.executable, "-S", "-c", code], text=True) == "1e-310\n"


CHANGES = {
    "nothing": lambda patch: None,
    "a source": lambda patch: (SOURCES / "kernel.cc").write_text("// new"),
    "a header": lambda patch: (SOURCES / "new.h").touch(),
    "jaxlib": lambda patch: JAXLIB_HEADER.write_text("// new"),
    "the compiler": lambda patch: patch.setenv("CXX", "c++ -g"),
    "the flags": lambda patch: patch.setenv("CXXFLAGS", "-g"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_library_is_compiled_again_only_after_a_change(project, monkeypatch, change):
    hatch_build.build(project).write_bytes(b"the first library")
    CHANGES[change](monkeypatch)
    library = hatch_build.build(project)
    assert library.name == "kernels.so"
    assert (library.read_bytes() == b"the first library") == (change == "nothing")


def test_the_reason_for_a_failure_replaces_the_library_until_a_build_succeeds(project, monkeypatch):
    library = hatch_build.build(project)
    monkeypatch.setenv("CXX", "false")
    failure = hatch_build.build(project)
    assert failure.read_text() == "false ended with status 1"
    assert not library.exists()
    monkeypatch.setenv("CXX", "c++")
    assert hatch_build.build(project).samefile(library)
    assert not failure.exists()


@pytest.mark.parametrize(
    ("python", "tag"),
    [("macosx-10.9-universal2", "macosx_14_0_arm64"), ("linux-aarch64", "linux_aarch64")],
)
def test_a_wheel_names_the_architecture_that_was_built(monkeypatch, python, tag):
    monkeypatch.setattr(sysconfig, "get_platform", lambda: python)
    monkeypatch.setattr(platform, "mac_ver", lambda: ("14.5", ("", "", ""), "arm64"))
    assert hatch_build.platform_tag() == tag
