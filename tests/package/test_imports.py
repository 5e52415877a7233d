"""A file's path says what it may import."""

import ast
import graphlib
from pathlib import Path

import pytest

import jaxpool

PACKAGE = Path(jaxpool.__file__).parent
# A file may import from its own row, and from those below.
LAYERS = [
    {"__main__"},
    {"__init__"},
    {"flax", "_api", "_catalog"},
    {"onnx", "_onnx"},
    {"_arguments"},
    {"_ops"},
    {"_primitives"},
    {"_backends"},
    {"_exporting", "_registry"},
    {"_jobs"},
    {"_geometry"},
    {"_division", "_dtypes", "_reductions", "_sharding", "_tracing", "_types", "_versions"},
]
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}


def names_in(tree):
    """Returns the dotted names that a module imports, or spells out."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


NAMES = {module: set(names_in(tree)) for module, tree in TREES.items()}


def users_of(prefix):
    return {
        module
        for module, names in NAMES.items()
        if any(f"{name}.".startswith(f"{prefix}.") for name in names)
    }


IMPORTS = {module: set() for module in TREES}
for imported in TREES:
    for user in users_of(f"jaxpool.{imported}"):
        IMPORTS[user].add(imported)


def depth(module):
    (row,) = (row for row, names in enumerate(LAYERS) if module.split(".")[0] in names)
    return row


def test_imports_point_down_the_layers():
    assert "_backends.routes" in IMPORTS["_primitives.pools"]
    assert not [(a, b) for a in IMPORTS for b in IMPORTS[a] if depth(b) < depth(a)]
    assert {depth(module) for module in TREES} == set(range(len(LAYERS)))


def test_only_the_demo_imports_the_whole_package():
    whole = {module for module, names in NAMES.items() if "jaxpool" in names}
    assert whole == {"__main__"}


def test_no_imports_form_a_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(TREES)


def test_operators_reach_the_back_ends_only_through_the_primitives():
    outside = {
        module for module in users_of("jaxpool._backends") if depth(module) < depth("_backends")
    }
    # The catalog names the kernels, and the demo says which route is in use.
    assert {module.split(".")[0] for module in outside} == {"_primitives", "_catalog", "__main__"}


@pytest.mark.parametrize(
    ("name", "importer"),
    [
        ("jax.extend", "_primitives.definition"),
        ("jax.interpreters", "_primitives.definition"),
        ("jax.core", "_tracing"),
        ("jax2onnx", "_onnx.plugin"),
        ("onnx_ir", "_onnx.plugin"),
        ("jax.__version_info__", "_versions"),
        ("jaxpool._onnx.plugin", "onnx"),
        ("jaxpool._backends.native.kernels", "_backends.routes"),
        ("jaxpool._backends.xla.cpu", "_backends.routes"),
        ("jaxpool._backends.xla.tpu", "_backends.routes"),
    ],
)
def test_a_module_has_one_importer(name, importer):
    assert users_of(name) == {importer}


def test_operators_and_primitives_know_nothing_of_onnx():
    for module, tree in TREES.items():
        if module.startswith(("_ops.", "_primitives.")):
            assert "onnx" not in ast.unparse(tree).lower(), module
            assert "_exporting" not in IMPORTS[module], module


def test_only_the_choice_of_route_names_a_platform():
    def knows_platforms(tree):
        words = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        words |= {name.rpartition(".")[2] for name in names_in(tree)}
        asking = {"default_backend", "platform", "platform_dependent", "platforms"}
        return words & {"cpu", "cuda", "gpu", "rocm", "tpu", *asking}

    knowing = {module for module in TREES if knows_platforms(TREES[module])}
    assert knowing == {"_backends.routes", "_primitives.definition"}
    assert knows_platforms(TREES["_primitives.definition"]) == {"platforms"}  # it passes those on


def test_no_file_imports_a_test_file():
    paths = list(Path(__file__).parents[1].rglob("*.py"))
    test_files = {path.stem for path in paths if path.stem.startswith("test_")}
    assert Path(__file__).stem in test_files
    for path in paths:
        names = names_in(ast.parse(path.read_text()))
        assert not [name for name in names if test_files & {*name.split(".")}], path
