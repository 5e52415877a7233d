"""Our spelling of each call in `recordings/record_tensorflow.py` gives the recorded answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.peers.recorded import assert_same, load

INPUTS, ANSWERS = load("tensorflow")
LINE, IMAGE, VOLUME, TIES = (INPUTS[name] for name in ("line", "image", "volume", "ties"))
HW = (1, 2)


def with_gradient(pool, x):
    y, pullback = jax.vjp(pool, x)
    return y, *pullback(jnp.ones_like(y))


def same_max(x, **options):
    return jaxpool.max_pool(x, 3, 2, "SAME", axes=HW, **options)


def same_avg(x):
    return jaxpool.avg_pool(x, 3, 2, "SAME", axes=HW, count_include_pad=False)


OURS = {
    "max valid": lambda: jaxpool.max_pool(IMAGE, (2, 3), (2, 1), "VALID", axes=HW),
    "max same": lambda: same_max(IMAGE),
    "max same 1d": lambda: jaxpool.max_pool(LINE, 4, 2, "SAME", axes=1),
    "max same 3d": lambda: jaxpool.max_pool(VOLUME, 2, 2, "SAME", axes=(1, 2, 3)),
    "max explicit": lambda: jaxpool.max_pool(IMAGE, 3, 2, [(1, 0), (0, 2)], axes=HW),
    "max gradient of ties": lambda: with_gradient(same_max, TIES),
    "argmax": lambda: same_max(IMAGE, return_indices=True, index_axes=(1, 2, 3)),
    "argmax with batch": lambda: same_max(IMAGE, return_indices=True, index_axes=(0, 1, 2, 3)),
    "argmax of ties": lambda: same_max(TIES, return_indices=True, index_axes=(1, 2, 3)),
    "avg same": lambda: with_gradient(same_avg, IMAGE),
    "pool defaults": lambda: jaxpool.max_pool(LINE, 3, 1, axes=1),
    "pool dilated": lambda: jaxpool.max_pool(LINE, 2, 1, axes=1, dilation=3),
    "keras max defaults": lambda: jaxpool.max_pool(IMAGE, 2, axes=HW),
    "keras max same": lambda: jaxpool.max_pool(IMAGE, 3, 3, "same", axes=HW),
    "keras avg defaults": lambda: jaxpool.avg_pool(LINE, 3, axes=1),
    "keras avg same": lambda: same_avg(IMAGE),
    "keras channels first": lambda: jaxpool.max_pool(IMAGE, 2, axes=(2, 3)),
    "keras adaptive avg": lambda: jaxpool.adaptive_avg_pool(IMAGE, 3, axes=HW),
    "keras adaptive max": lambda: jaxpool.adaptive_max_pool(LINE, 4, axes=1),
    "keras global avg": lambda: jaxpool.adaptive_avg_pool(IMAGE, 1, axes=HW),
    "keras global max": lambda: jaxpool.adaptive_max_pool(IMAGE, 1, axes=HW).squeeze(HW),
    "keras masked global avg": lambda: jaxpool.adaptive_avg_pool(
        LINE, 1, axes=1, where=(np.arange(7) < 4)[None, :, None]
    ).squeeze(1),
}


@pytest.mark.parametrize("name", sorted(ANSWERS.keys() - {"max of nan"}))
def test_gives_tensorflows_answer(name):
    assert_same(OURS[name](), ANSWERS[name])


def test_argmax_unpools_with_the_same_index_axes():
    values, indices = ANSWERS["argmax with batch"]
    restored = jaxpool.max_unpool(
        values.astype(np.float32), indices, output_size=(4, 5), axes=HW, index_axes=(0, 1, 2, 3)
    )
    winners = np.isin(np.arange(IMAGE.size), indices).reshape(IMAGE.shape)
    np.testing.assert_array_equal(restored, np.where(winners, IMAGE, 0))


def test_nan_wins_here_and_not_in_tensorflow():
    assert not np.isnan(ANSWERS["max of nan"]).any()
    assert np.isnan(jaxpool.max_pool(np.float32([5, np.nan, 2]), 3, axes=0)).all()
