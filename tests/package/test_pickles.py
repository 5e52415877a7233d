"""A saved model holds its functions by module and name, and must keep loading."""

import pickle
import subprocess
import sys
from pathlib import Path

import jaxpool


def ranks(*families, among=(1, 2, 3)):
    return [family.format(rank) for family in families for rank in among]


# Where pickles in the wild look for each function. Add to this; never take from it.
HOMES = {
    "_masked_fill": ["masked_fill"],
    "_max_pool": ["max_pool", "min_pool"],
    "_output_shape": ["output_shape"],
    "_sized_pool": ["adaptive_avg_pool", "adaptive_max_pool", "fractional_max_pool"],
    "_sum_pool": ["avg_pool", "lp_pool", "sum_pool"],
    "_unpool": ["max_unpool"],
    "_torch.adaptive": ranks("adaptive_avg_pool{}d", "adaptive_max_pool{}d"),
    "_torch.averages": ranks("avg_pool{}d", "lp_pool{}d"),
    "_torch.fractional": ranks("fractional_max_pool{}d", among=(2, 3)),
    "_torch.maxima": ranks("max_pool{}d", "max_pool{}d_with_indices"),
    "_torch.unpool": ranks("max_unpool{}d"),
    "flax": ["avg_pool", "max_pool", "min_pool"],
}
HOMES |= {
    "_api.cells": [*HOMES["_masked_fill"], *HOMES["_unpool"], "take_winners"],
    "_api.layer": ["Layer"],
    "_api.maxima": HOMES["_max_pool"],
    "_api.shapes": [*HOMES["_output_shape"], "output_lengths"],
    "_api.sized": HOMES["_sized_pool"],
    "_api.sums": [*HOMES["_sum_pool"], "blur_pool"],
    "_api.regions": ["multiscale_roi_align", "roi_align", "roi_pool"],
    "_api.segments": ["segment_avg_pool", "segment_max_pool"],
    "_api.statistics": ["gem_pool", "logsumexp_pool", "median_pool", "std_pool", "var_pool"],
    "_api.whole": ["global_avg_pool", "global_max_pool"],
    **{f"_api.{home[1:]}": names for home, names in HOMES.items() if home.startswith("_torch")},
}


def pickled(home, name):
    return f"cjaxpool.{home}\n{name}\n.".encode()


def test_every_stored_function_loads_as_todays():
    for home, names in HOMES.items():
        public = jaxpool.flax if home == "flax" else jaxpool
        assert all(pickle.loads(pickled(home, name)) is getattr(public, name) for name in names)


def test_the_table_has_where_each_function_is_pickled_today():
    for public in (jaxpool, jaxpool.flax):
        for name in public.__all__:
            function = pickle.loads(pickle.dumps(getattr(public, name)))
            assert name in HOMES[function.__module__.removeprefix("jaxpool.")]


def test_a_pickle_loads_in_a_program_that_has_not_imported_the_package():
    code = f"import pickle; print(pickle.loads({pickled('_torch.maxima', 'max_pool2d')}).__name__)"
    root = Path(jaxpool.__file__).parents[1]
    finished = subprocess.run(
        [sys.executable, "-c", code], cwd=root, capture_output=True, text=True
    )
    assert finished.stdout == "max_pool2d\n", finished.stderr
