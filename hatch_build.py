"""The build hook that compiles the native kernels into the source tree.

The kernels are optional, so a failure does not stop an installation. Its reason is stored in place
of the library, where `python -m jaxpool` finds it.

`python hatch_build.py` compiles them without installing anything, and fails if it cannot.
"""

import hashlib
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
# These come after CXXFLAGS and override it, because the kernels need NaN and infinities.
_LAST_FLAGS = ["-fno-fast-math", "-fno-strict-aliasing"]
# Linking with -Ofast or a similar flag adds start-up code that makes the whole process flush
# subnormal numbers to zero. The last two flags prevent that.
_LINK_FLAGS = ["-shared", "-O2", "-fno-unsafe-math-optimizations"]


def run_compiler(*arguments: object) -> str:
    """Returns what the compiler prints, or raises `OSError` with the start of its errors."""
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    flags = [*_FLAGS, *shlex.split(os.environ.get("CXXFLAGS", "")), *_LAST_FLAGS]
    command = [*compiler, *flags, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"{compiler[0]} ended with status {done.returncode}\n{done.stderr[:2000]}")
    return done.stdout


def jaxlib_headers() -> Path:
    jaxlib = importlib.util.find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise OSError("jaxlib 0.10.2, whose headers they need, has no wheel for this Python")
    return Path(jaxlib.origin).with_name("include")


def compile_library(sources: Path, library: Path) -> None:
    """Compiles the handlers, and the kernel once for each vector width, and links them."""
    is_x86 = run_compiler("-dumpmachine").startswith(("x86_64", "amd64"))
    units = [[sources / "kernel.cc", f"-DLANES={n}"] for n in ([16, 8, 4] if is_x86 else [4])]
    units.append([sources / "handlers.cc"])
    flags = ["-c", "-isystem", jaxlib_headers()]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as threads:
        objects = [Path(scratch, f"{number}.o") for number in range(len(units))]
        list(threads.map(lambda unit, out: run_compiler(*flags, *unit, "-o", out), units, objects))
        run_compiler(*_LINK_FLAGS, *objects, "-o", library)


def fingerprint(sources: Path) -> str:
    """Returns a hash of the compiler, its flags, and the code that goes into the library."""
    files = [Path(__file__), *sorted(sources.iterdir())]
    files += sorted(jaxlib_headers().glob("xla/ffi/api/*.h"))
    compiler = [run_compiler("--version"), run_compiler("-dumpmachine")]
    compiler += [os.environ.get(name, "") for name in ("CXX", "CXXFLAGS")]
    code = [file.read_bytes() for file in files if file.is_file()]
    return hashlib.sha256(repr([compiler, code]).encode()).hexdigest()


def build(root: Path) -> Path:
    """Returns the path of an up-to-date library, or of a file that says why there is none."""
    sources, built = root / NATIVE / "src", root / NATIVE / "built"
    library, failure, stamp = built / "kernels.so", built / "failure.txt", built / "fingerprint.txt"
    built.mkdir(exist_ok=True)
    failure.unlink(missing_ok=True)
    try:
        wanted = fingerprint(sources)
        if not (library.exists() and stamp.exists() and stamp.read_text() == wanted):
            stamp.unlink(missing_ok=True)
            library.unlink(missing_ok=True)  # writing over it would crash a program that uses it
            compile_library(sources, library)
            stamp.write_text(wanted)
    except (OSError, ValueError) as error:
        library.unlink(missing_ok=True)
        failure.write_text(str(error).strip(), "utf-8")  # pip would hide a warning
        return failure
    return library


def platform_tag() -> str:
    """Returns the wheel's platform tag.

    On macOS, Python may be built for two architectures, but the library is built for only one.
    """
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
