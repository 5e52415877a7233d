"""Our spelling of each call in `recordings/record_paddle.py` gives the recorded answer."""

import numpy as np
import pytest

import jaxpool
from tests.peers.recorded import assert_same, load

INPUTS, ANSWERS = load("paddle")
LINE, IMAGE, VOLUME, TIES = (INPUTS[name] for name in ("line", "image", "volume", "ties"))
HW = (2, 3)

OURS = {
    "max 1d": lambda: jaxpool.max_pool1d(LINE, 2, return_indices=True),
    "max 2d": lambda: jaxpool.max_pool2d(IMAGE, 3, 2, 1, return_indices=True),
    "max 3d": lambda: jaxpool.max_pool3d(VOLUME, 2, 1, return_indices=True),
    "max of ties": lambda: jaxpool.max_pool2d(TIES, 3, 2, 1, return_indices=True),
    "max positional": lambda: jaxpool.max_pool2d(IMAGE, 2, ceil_mode=True, return_indices=True),
    "max same": lambda: jaxpool.max_pool(IMAGE, 3, 2, "SAME", axes=HW),
    "max flat padding": lambda: jaxpool.max_pool2d(IMAGE, 3, 2, [(1, 0), (0, 2)]),
    "max channels last": lambda: jaxpool.max_pool2d(IMAGE, 2, channels_last=True),
    "avg defaults": lambda: jaxpool.avg_pool2d(IMAGE, 3, 2, 1, count_include_pad=False),
    "avg same": lambda: jaxpool.avg_pool(IMAGE, 3, 2, "SAME", axes=HW, count_include_pad=False),
    "avg 1d positional": lambda: jaxpool.avg_pool1d(LINE, 4, 2, 1, ceil_mode=True),
    "avg 2d positional": lambda: jaxpool.avg_pool2d(IMAGE, 3, 2, 1, ceil_mode=True),
    "avg inclusive divisor": lambda: jaxpool.avg_pool2d(IMAGE, 3, 2, 1, divisor_override=2),
    # Paddle multiplies its mean by the window's size over the divisor, whatever it divided by.
    "avg exclusive divisor": lambda: (
        jaxpool.avg_pool2d(IMAGE, 3, 2, 1, count_include_pad=False) * (9 / 2)
    ),
    # Paddle counts no more padding at the end than at the start: the rest is an overhang.
    "avg inclusive uneven": lambda: jaxpool.avg_pool1d(LINE, 2, 2, ceil_mode=True),
    "lp": lambda: jaxpool.lp_pool(LINE, 2, axes=2, p=2, ceil_mode=True),
    "adaptive avg": lambda: jaxpool.adaptive_avg_pool2d(IMAGE, (3, None)),
    "adaptive avg larger": lambda: jaxpool.adaptive_avg_pool1d(LINE, 7),
    "adaptive max": lambda: jaxpool.adaptive_max_pool2d(IMAGE, 3, return_indices=True),
    "unpool": lambda: jaxpool.max_unpool2d(
        *jaxpool.max_pool2d_with_indices(IMAGE, 2), 2, output_size=(4, 5)
    ),
}


@pytest.mark.parametrize("name", sorted(ANSWERS.keys() - {"ceil past the input", "max of nan"}))
def test_gives_paddles_answer(name):
    assert_same(OURS[name](), ANSWERS[name])


def test_ceil_mode_drops_the_window_of_padding_that_paddle_keeps():
    values, indices = ANSWERS["ceil past the input"]
    ours = jaxpool.max_pool1d_with_indices(LINE, 2, 2, 1, ceil_mode=True)
    assert_same(ours, [values[..., :-1], indices[..., :-1]])


def test_padding_the_end_keeps_paddles_last_window():
    values, indices = ANSWERS["ceil past the input"]
    ours, our_indices = jaxpool.max_pool1d_with_indices(LINE, 2, 2, [(1, 2)])
    assert_same((np.maximum(ours, np.finfo(np.float32).min), our_indices), [values, indices])


def test_nan_wins_here_and_not_in_paddle():
    values, _ = ANSWERS["max of nan"]
    assert not np.isnan(values).any()
    assert np.isnan(jaxpool.max_pool1d(np.float32([[[5, np.nan, 2]]]), 3)).all()
