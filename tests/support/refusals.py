"""Makes a valid call with some arguments replaced, and expects it to be refused."""

import re

import pytest

from tests.support.operators import RECORDS, function

# The valid arguments of each function that the general tests of errors call. PyTorch's names
# for 1-D and 3-D share their checks with those for 2-D. The other three have their own tests.
VALID = {
    name: record.valid
    for name, record in RECORDS.items()
    if not re.search("1d|3d|masked_fill|multiscale_roi_align|output_lengths", name)
}


def taking(argument):
    """Returns the functions whose valid call passes `argument`."""
    return [name for name, valid in VALID.items() if argument in valid]


def call(name, **changes):
    return function(name)(**RECORDS[name].valid | changes)


def array_argument(name):
    return next(iter(RECORDS[name].valid))


def refused(error, *words):
    """Expects `error`, with each of `words` as a whole word of its message."""
    pattern = "".join(rf"(?=.*(?<!\w){re.escape(str(word))}(?!\w))" for word in words)
    return pytest.raises(error, match="(?s)" + pattern)
