"""A saved model holds its functions by module and name, and must keep loading."""

import importlib
import pickle
import pickletools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxpool
from tests.package.pickles import write

pytestmark = pytest.mark.usefixtures("unoptimized")
STORED = Path(write.__file__).parent
PUBLIC = [(module, name) for module in (jaxpool, jaxpool.flax) for name in module.__all__]


def load(commit):
    return pickle.loads((STORED / f"{commit}.pickle").read_bytes())


def modules_named_by(value):
    # Protocols before 4 spell a module and a name as one argument.
    opcodes = pickletools.genops(pickle.dumps(value, protocol=2))
    named = {argument.split()[0] for opcode, argument, _ in opcodes if opcode.name == "GLOBAL"}
    return {module for module in named if module.startswith("jaxpool")}


def test_a_pickle_names_only_public_modules():
    for module, name in PUBLIC:
        assert modules_named_by(getattr(module, name)) == {module.__name__}
    assert modules_named_by(write.layers()) == {"jaxpool", "jaxpool.flax"}


@pytest.mark.parametrize(("commit", "count"), [("c232fd2", 37), ("fc991bd", 53)])
def test_old_functions_load_as_todays(commit, count):
    functions, _ = load(commit)
    assert len(functions) == count
    for (module, name), function in functions.items():
        assert function is getattr(importlib.import_module(module), name)


def test_old_layers_load_and_compute_what_they_did():
    _, results = load("fc991bd")
    assert len(results) == len(write.layers())
    assert results[0][0] == write.layers()[0]
    for layer, expected in results:
        np.testing.assert_allclose(write.apply(layer), expected, rtol=1e-5, atol=1e-6)


def test_no_module_is_hidden_by_a_stand_in_for_old_pickles():
    package = Path(jaxpool.__file__).parent
    for path in (package / "_api").rglob("[!_]*.py"):
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        assert importlib.import_module(name).__file__ == str(path)


@pytest.mark.parametrize("commit", ["c232fd2", "fc991bd"])
def test_old_pickles_load_in_a_new_process_after_their_modules_have_moved(commit, tmp_path):
    copy = tmp_path / "jaxpool"
    shutil.copytree(Path(jaxpool.__file__).parent, copy, ignore=shutil.ignore_patterns("*.pyc"))
    (copy / "_api").rename(copy / "_moved")
    for path in copy.rglob("*.py"):
        path.write_text(path.read_text().replace("from jaxpool._api", "from jaxpool._moved"))
    code = (
        "import pickle, sys; functions, _ = pickle.load(sys.stdin.buffer); "
        "print(functions['jaxpool', 'max_pool2d'].__code__.co_filename)"
    )
    stored = (STORED / f"{commit}.pickle").read_bytes()
    finished = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, input=stored, capture_output=True
    )
    assert b"_moved" in finished.stdout, finished.stderr
