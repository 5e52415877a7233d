"""Each deliberate difference from PyTorch that the porting page lists, shown on both sides."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxpool

torch = pytest.importorskip("torch")
F = torch.nn.functional


def row(*cells, dtype=np.float32):
    return np.array([[cells]], dtype)


def gradients(function, x):
    """Returns our gradient and torch's, of the sum of `function(library, x)`."""
    tensor = torch.tensor(x, requires_grad=True)
    function(F, tensor).sum().backward()
    return jax.grad(lambda x: function(jaxpool, x).sum())(x).ravel(), tensor.grad.ravel()


@pytest.mark.parametrize(
    ("x", "call", "shape"),
    [
        (row(1, 2, 3), lambda f, x: f.max_pool1d(x, 3, 1, 2), (1, 1, 5)),
        (row(1, 2, 3), lambda f, x: f.max_pool1d(x, 2, 1, [(1, 0)]), (1, 1, 3)),
        (np.ones((1, 0, 4), np.float32), lambda f, x: f.max_pool1d(x, 2), (1, 0, 2)),
        (np.ones((2, 2, 1, 4), np.float32), lambda f, x: f.max_pool1d(x, 2), (2, 2, 1, 2)),
        (np.ones((1, 2, 2), bool), lambda f, x: f.max_pool2d(x, 2), (1, 1, 1)),
        (np.ones((1, 2, 2, 2), np.float32), lambda f, x: f.avg_pool3d(x, 3, 1, 1), (1, 2, 2, 2)),
        (
            row(1, 2, 3, 4),
            lambda f, x: f.max_unpool1d(*f.max_pool1d_with_indices(x, 2), 2, output_size=[9]),
            (1, 1, 9),
        ),
    ],
    ids=["wide pad", "uneven pad", "no channel", "two batch axes", "bool", "small 3-D", "unpool"],
)
def test_accepts_what_torch_refuses(x, call, shape):
    with pytest.raises((RuntimeError, TypeError, ValueError)):
        call(F, torch.tensor(x))
    assert call(jaxpool, x).shape == shape


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda f, x: f.adaptive_avg_pool1d(x, 0), "output_size"),
        (lambda f, x: f.lp_pool1d(x, -1, 2), "norm_type"),
    ],
)
def test_refuses_what_torch_accepts(call, argument):
    assert call(F, torch.tensor(row(1, 2))).ndim == 3
    with pytest.raises(ValueError, match=argument):
        call(jaxpool, row(1, 2))


def test_a_window_with_no_real_cell_has_index_minus_one():
    x = row(1, 2)
    assert F.max_pool1d_with_indices(torch.tensor(x), 2, 1, 1, 3)[1].item() >= x.size
    assert jaxpool.max_pool1d_with_indices(x, 2, 1, 1, 3)[1].item() == -1


def test_in_2d_torch_gives_such_a_window_the_index_of_a_real_cell():
    x, window = np.ones((1, 3, 2), np.float32), ((1, 2), 1, (0, 1), (1, 3))
    assert 0 <= F.max_pool2d_with_indices(torch.tensor(x), *window)[1][0, 0, 0] < x.size
    assert jaxpool.max_pool2d_with_indices(x, *window)[1][0, 0, 0] == -1


def test_a_norm_of_integers_truncates_nothing():
    x = row(1, 2, dtype=np.int64)
    assert F.lp_pool1d(torch.tensor(x), 2, 2).item() == 2  # the mean of 1 and 4 became 2
    assert jaxpool.lp_pool1d(x, 2, 2).item() == pytest.approx(5**0.5)


def test_an_average_of_integers_is_a_float():
    x = row(1, 2, dtype=np.int64)
    assert F.avg_pool1d(torch.tensor(x), 2).item() == 1
    assert jaxpool.avg_pool1d(x, 2).item() == 1.5


def test_a_repeated_unpool_index_is_credited_once():
    ours, theirs = gradients(
        lambda f, x: f.max_unpool1d(*f.max_pool1d_with_indices(x, 2, 1), 2, 1), row(1, 9, 2)
    )
    assert_array_equal(ours, [0, 1, 0])
    assert_array_equal(theirs, [0, 2, 0])


def test_a_sum_that_cancels_keeps_its_gradient():
    ours, theirs = gradients(lambda f, x: f.lp_pool1d(x, 1, 2), row(3, -3))
    assert_array_equal(ours, [1, 1])
    assert_array_equal(theirs, [0, 0])
