"""Our parameters have the names, order and defaults of PyTorch's and Flax's."""

import ast
import inspect

import pytest

import jaxpool
import jaxpool.flax

REQUIRED = inspect.Parameter.empty
FAMILIES = [
    "max_pool{}d",
    "max_pool{}d_with_indices",
    "max_unpool{}d",
    "avg_pool{}d",
    "lp_pool{}d",
    "adaptive_avg_pool{}d",
    "adaptive_max_pool{}d",
]
TORCH_NAMES = [family.format(rank) for family in FAMILIES for rank in (1, 2, 3)]
TORCH_NAMES += ["fractional_max_pool2d", "fractional_max_pool3d"]


def parameters(function, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD):
    found = inspect.signature(function).parameters.values()
    return [(each.name, each.default) for each in found if each.kind == kind]


def documented_parameters(function):
    """Returns the parameters in a docstring that opens with `name(a, b=1) -> Tensor`."""
    header = function.__doc__.strip().splitlines()[0]
    arguments = ast.parse(f"def {header}: ...").body[0].args
    defaults = [ast.literal_eval(node) for node in arguments.defaults]
    defaults = [REQUIRED] * (len(arguments.args) - len(defaults)) + defaults
    return [(each.arg, default) for each, default in zip(arguments.args, defaults, strict=True)]


def torch_parameters(name):
    function = getattr(pytest.importorskip("torch").nn.functional, name)
    # Builtins have no signature, and what dispatches on return_indices takes (*args, **kwargs).
    if inspect.isbuiltin(function) or not parameters(function):
        return documented_parameters(function)
    return parameters(function)


@pytest.mark.parametrize("name", TORCH_NAMES)
def test_positional_parameters_are_torchs(name):
    theirs = [each for each in torch_parameters(name) if each[0] != "_random_samples"]
    assert parameters(getattr(jaxpool, name)) == theirs


@pytest.mark.parametrize("name", TORCH_NAMES)
def test_what_we_add_to_torch_is_optional_and_keyword_only(name):
    added = {"channels_last": False}
    if name.startswith("fractional"):
        added |= {"key": None, "samples": None}
    assert dict(parameters(getattr(jaxpool, name), inspect.Parameter.KEYWORD_ONLY)) == added


@pytest.mark.parametrize("name", ["max_pool", "min_pool", "avg_pool"])
def test_parameters_are_flaxs(name):
    theirs = getattr(pytest.importorskip("flax.linen.pooling"), name)
    assert parameters(getattr(jaxpool.flax, name)) == parameters(theirs)
