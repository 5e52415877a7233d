"""The public names, their signatures and their conventions, which every release keeps."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import jaxpool
from jaxpool._api import overloads
from jaxpool._api.publishing import public
from tests.support import operators
from tests.support.operators import RECORDS

MODULES = [jaxpool, jaxpool.flax]
PACKAGE = Path(jaxpool.__file__).parent


def test_nothing_else_looks_public():
    names = {name for name in vars(jaxpool) if name[0] != "_"}
    assert names - {"onnx"} == {*jaxpool.__all__, "flax"}


@pytest.mark.parametrize("name", RECORDS)
def test_a_function_is_a_typed_and_documented_def_with_its_promised_signature(name):
    function, promised = operators.function(name), RECORDS[name].signature
    assert inspect.isfunction(function)
    assert inspect.getdoc(function)
    parameters = inspect.signature(function).parameters
    assert set(typing.get_type_hints(function)) == {*parameters, "return"}
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters.values()])
    assert str(bare) == f"({promised})"


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_each_docstring_has_a_formula_shapes_and_an_example_of_itself(module):
    for name in module.__all__:
        docstring = inspect.getdoc(getattr(module, name))
        assert re.match(r".*::\n\n    .* = ", docstring), name
        assert "\n\nShapes:\n    " in docstring, name
        examples = doctest.DocTestParser().get_examples(docstring)
        assert any(f"{module.__name__}.{name}(" in each.source for each in examples), name
        assert examples[-1].want, name


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_each_docstring_describes_each_of_its_arguments(module):
    for name in module.__all__:
        function = getattr(module, name)
        (section,) = re.findall(r"\n\nArgs:\n(.*?)\n\n", inspect.getdoc(function), re.S)
        entries = re.findall(r"^    \**(\w+): (.*(?:\n        .*)*)", section, re.M)
        assert [each for each, _ in entries] == list(inspect.signature(function).parameters), name
        for argument, text in entries:
            assert not re.match(r"(As (in|for)|Likewise|See|Th(at|ose) of)\b", text), argument


@pytest.mark.parametrize("name", RECORDS)
def test_the_text_in_the_source_overrides_what_is_inherited(name):
    function = operators.function(name)
    (definition,) = ast.parse(inspect.getsource(function)).body
    written = ast.get_docstring(definition).splitlines()
    assert set(written) <= set(inspect.getdoc(function).splitlines())


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_help_opens_with_a_short_signature(module):
    for name in module.__all__:
        assert len(str(inspect.signature(getattr(module, name)))) < 200, name


def test_publishing_wraps_nothing_and_needs_no_docstrings():
    """`python -OO` drops them all."""
    model, function = lambda x: x, lambda x: x
    assert public(like=model)(function) is function
    assert function.__doc__ is None


def test_type_checkers_get_the_true_signature_of_each_function_with_return_indices():
    """mypy checks each function against its class in `overloads.py`, but lets it accept more."""

    def parameters(function):
        listed = [(p.name, p.kind, p.default is p.empty) for p in function.parameters.values()]
        return [each for each in listed if each[1] != inspect.Parameter.KEYWORD_ONLY], set(listed)

    declared = dict(re.findall(r"^(\w+) = _overloads\((\w+)", inspect.getsource(overloads), re.M))
    for name, record in RECORDS.items():
        if "return_indices" in record.signature and not name.endswith("_with_indices"):
            function = operators.function(name)
            (decorator,) = re.findall(r"@overloads\.(\w+)", inspect.getsource(function))
            copy = inspect.signature(getattr(overloads, declared[decorator]))
            assert parameters(copy) == parameters(inspect.signature(function)), name


def imported_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_package_uses_only_numpy_and_the_public_parts_of_jax():
    allowed = {"jax", "jaxpool", "numpy", *sys.stdlib_module_names}
    for path in PACKAGE.rglob("*.py"):
        tree = ast.parse(path.read_text())
        names = list(imported_names(tree))
        exports = path.relative_to(PACKAGE).parts[0] in ("onnx.py", "_onnx")
        extra = {"jax2onnx", "onnx_ir"} if exports else set()
        assert {name.split(".")[0] for name in names} <= allowed | extra, path
        names += [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
        of_jax = [name for name in names if name.split(".")[0] in ("jax", "jnp", "lax")]
        assert not [name for name in of_jax if "._" in name and not name.endswith("__")], path


def test_only_exporting_needs_the_onnx_extra():
    code = (
        "import sys; sys.modules.update(jax2onnx=None, onnx_ir=None, onnx=None); "
        "import jaxpool; print('imported'); import jaxpool.onnx"
    )
    command = [sys.executable, "-c", code]
    finished = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)
    assert finished.stdout == "imported\n"
    assert "needs the onnx extra" in finished.stderr.splitlines()[-1]


def test_pooling_survives_the_removal_of_experimental_modules():
    gone = [f"jax.experimental.{name}" for name in ("jet", "layout", "sparse")]
    code = (
        f"import sys, jax, numpy; sys.modules.update(dict.fromkeys({gone})); import jaxpool; "
        "print(jaxpool.global_avg_pool(numpy.arange(3.0), axes=0))"
    )
    command = [sys.executable, "-c", code]
    finished = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)
    assert finished.stdout == "1.0\n", finished.stderr


def test_importing_loads_no_flax_and_starts_no_backend(tmp_path):
    (tmp_path / "flax.py").write_text("raise SystemExit('flax was imported')")
    # The device count can be set only until a backend starts.
    code = (
        f"import sys; sys.path[:0] = {[str(tmp_path), str(PACKAGE.parent)]!r}; "
        "import jax, jaxpool.flax; jax.config.update('jax_num_cpu_devices', 3)"
    )
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
