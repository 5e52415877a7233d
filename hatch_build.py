"""Builds the native kernels into the source tree. If it cannot, it leaves the reason there instead.

`python hatch_build.py` does the same without installing anything.
"""

import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import mac_platforms

NATIVE = Path("jaxpool/_backends/native")
_FLAGS = ["-std=c++17", "-O2", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wall", "-Wextra"]
# The kernels need NaN and infinities, whatever CXXFLAGS says.
_LAST_FLAGS = ["-fno-fast-math", "-fno-strict-aliasing"]
# These undo -Ofast and its like, which link code that flushes the process's subnormals to zero.
_LINK_FLAGS = ["-shared", "-O2", "-fno-unsafe-math-optimizations"]


def compile_library(sources: Path, library: Path) -> None:
    jaxlib = importlib.util.find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise OSError("jaxlib 0.10.2, whose headers they need, has no wheel for this Python")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    compiler += [*_FLAGS, *shlex.split(os.environ.get("CXXFLAGS", "")), *_LAST_FLAGS]
    compiler += ["-isystem", str(Path(jaxlib.origin).with_name("include"))]

    def run(*arguments: object) -> str:
        command = [*compiler, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise OSError(
                f"{compiler[0]} ended with status {done.returncode}\n{done.stderr[:2000]}"
            )
        return done.stdout

    widths = [16, 8, 4] if run("-dumpmachine").startswith(("x86_64", "amd64")) else [4]
    units = [[sources / "kernel.cc", f"-DLANES={width}"] for width in widths]
    units.append([sources / "handlers.cc"])
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as threads:
        objects = [Path(scratch, f"{number}.o") for number in range(len(units))]
        list(threads.map(lambda unit, made: run("-c", *unit, "-o", made), units, objects))
        run(*_LINK_FLAGS, *objects, "-o", library)


def build(root: Path) -> Path:
    """The file that it made."""
    library, failure = (root / NATIVE / "built" / name for name in ("kernels.so", "failure.txt"))
    library.parent.mkdir(exist_ok=True)
    # A running program may have the old library mapped, so that is never written over.
    library.unlink(missing_ok=True)
    failure.unlink(missing_ok=True)
    try:
        compile_library(root / NATIVE / "src", library)
    except (OSError, ValueError) as error:
        failure.write_text(str(error).strip(), "utf-8")  # pip would hide a warning
        return failure
    return library


def platform_tag() -> str:
    """Python may be a universal build on macOS, but the library is built for this machine alone."""
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    return next(mac_platforms()) if platform.startswith("macosx") else platform


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        try:
            made = build(Path(self.root))
        except OSError:  # the tree is read-only
            return
        build_data["artifacts"].append(f"/{made.relative_to(self.root).as_posix()}")
        if made.suffix == ".so":
            build_data.update(pure_python=False, tag=f"py3-none-{platform_tag()}")


if __name__ == "__main__":
    made = build(Path(__file__).parent)
    sys.exit(None if made.suffix == ".so" else made.read_text("utf-8"))
