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

_WINDOW = "kernel_size, stride=None, padding=0"
_FIXED = f"{_WINDOW}, *, axes, dilation=1, ceil_mode=False"
_INDICES = "return_indices=False, index_axes=None"
_STATISTIC = "dilation=1, ceil_mode=False, where=None, boundary=None"
_SEGMENTS = "x, segment_ids, num_segments, *, axis, where=None"
NATIVE = {
    "max_pool": f"x, {_FIXED}, where=None, {_INDICES}, boundary=None, empty_value=None",
    "min_pool": f"x, {_FIXED}, where=None, {_INDICES}, boundary=None, empty_value=None",
    "sum_pool": f"x, {_FIXED}, where=None, boundary=None",
    "avg_pool": (
        f"x, {_FIXED}, where=None, count_include_pad=True, divisor_override=None, boundary=None"
    ),
    "lp_pool": f"x, {_WINDOW}, *, axes, p, {_STATISTIC}",
    "var_pool": f"x, {_WINDOW}, *, axes, ddof=0, {_STATISTIC}",
    "std_pool": f"x, {_WINDOW}, *, axes, ddof=0, {_STATISTIC}",
    "median_pool": f"x, {_WINDOW}, *, axes, {_STATISTIC}",
    "logsumexp_pool": f"x, {_WINDOW}, *, axes, {_STATISTIC}",
    "gem_pool": (
        f"x, kernel_size=None, stride=None, padding=0, *, axes, p=3.0, eps=1e-06, {_STATISTIC}"
    ),
    "blur_pool": "x, kernel_size=3, stride=2, padding=None, *, axes, boundary='reflect'",
    "global_avg_pool": "x, *, axes, where=None",
    "global_max_pool": f"x, *, axes, where=None, {_INDICES}, empty_value=None",
    "segment_avg_pool": _SEGMENTS,
    "segment_max_pool": f"{_SEGMENTS}, return_indices=False, empty_value=None",
    "adaptive_avg_pool": "x, output_size, *, axes, where=None",
    "adaptive_max_pool": f"x, output_size, *, axes, where=None, {_INDICES}, empty_value=None",
    "fractional_max_pool": (
        f"x, kernel_size, *, output_size, axes, key=None, samples=None, {_INDICES}"
    ),
    "max_unpool": "x, indices, *, output_size, axes, index_axes=None, repeated='last'",
    "take_winners": "x, indices, *, axes, index_axes=None, empty_value=0",
    "output_lengths": f"lengths, {_WINDOW}, *, dilation=1, ceil_mode=False",
    "roi_align": (
        "input, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=False, "
        "*, channels_last=False"
    ),
    "roi_pool": "input, boxes, output_size, spatial_scale=1.0, *, channels_last=False",
    "multiscale_roi_align": (
        "features, boxes, output_size, spatial_scales, sampling_ratio=2, aligned=False, "
        "*, canonical_scale=224, canonical_level=4, channels_last=False"
    ),
    "masked_fill": "x, mask, value",
    "output_shape": f"shape, {_FIXED}",
}

_MAX = f"{_WINDOW}, dilation=1, ceil_mode=False, return_indices=False, *"
_AVG = f"{_WINDOW}, ceil_mode=False, count_include_pad=True"
_TORCH_FAMILIES = [
    ("max_pool{}d", (1, 2, 3), _MAX),
    ("max_pool{}d_with_indices", (1, 2, 3), _MAX),
    ("max_unpool{}d", (1, 2, 3), f"indices, {_WINDOW}, output_size=None, *"),
    ("avg_pool{}d", (1,), f"{_AVG}, *"),
    ("avg_pool{}d", (2, 3), f"{_AVG}, divisor_override=None, *"),
    ("lp_pool{}d", (1, 2, 3), "norm_type, kernel_size, stride=None, ceil_mode=False, *"),
    ("adaptive_avg_pool{}d", (1, 2, 3), "output_size, *"),
    ("adaptive_max_pool{}d", (1, 2, 3), "output_size, return_indices=False, *"),
    (
        "fractional_max_pool{}d",
        (2, 3),
        "kernel_size, output_size=None, output_ratio=None, return_indices=False, "
        "*, key=None, samples=None",
    ),
]
TORCH = {
    family.format(rank): f"input, {parameters}, channels_last=False"
    for family, ranks, parameters in _TORCH_FAMILIES
    for rank in ranks
}

_FLAX = "inputs, window_shape, strides=None, padding='VALID'"
FLAX = {"max_pool": _FLAX, "min_pool": _FLAX, "avg_pool": f"{_FLAX}, count_include_pad=True"}

MODULES = {jaxpool: NATIVE | TORCH, jaxpool.flax: FLAX}
FUNCTIONS = [
    pytest.param(getattr(module, name), signatures[name], id=f"{module.__name__}.{name}")
    for module, signatures in MODULES.items()
    for name in signatures
]
PACKAGE = Path(jaxpool.__file__).parent


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_exactly_the_promised_functions_are_exported(module):
    classes = ["Layer"] * (module is jaxpool)
    assert sorted(module.__all__) == sorted([*MODULES[module], *classes])


def test_nothing_else_looks_public():
    names = {name for name in vars(jaxpool) if name[0] != "_"}
    assert names - {"onnx"} == {*jaxpool.__all__, "flax"}


@pytest.mark.parametrize(("function", "promised"), FUNCTIONS)
def test_a_function_is_a_typed_and_documented_def_with_its_promised_signature(function, promised):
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


def test_return_indices_has_overloads_with_the_same_parameters():
    for name, promised in (NATIVE | TORCH).items():
        if "return_indices" in promised and not name.endswith("_with_indices"):
            function = getattr(jaxpool, name)
            overloads = [inspect.signature(each) for each in typing.get_overloads(function)]
            assert len({each.return_annotation for each in overloads}) > 1, name
            for overload in overloads:
                assert list(overload.parameters) == list(inspect.signature(function).parameters)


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


def test_importing_loads_no_flax_and_starts_no_backend(tmp_path):
    (tmp_path / "flax.py").write_text("raise SystemExit('flax was imported')")
    # The device count can be set only until a backend starts.
    code = (
        f"import sys; sys.path[:0] = {[str(tmp_path), str(PACKAGE.parent)]!r}; "
        "import jax, jaxpool.flax; jax.config.update('jax_num_cpu_devices', 3)"
    )
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
