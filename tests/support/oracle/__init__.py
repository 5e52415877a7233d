"""What every operator should return, as NumPy loops that share no code with the package.

The functions have the names and arguments of jaxpool's, and return an `Answer`. They loop over the
windows, and over the cells of a window; only the axes that are carried along are vectorised.
"""

# ruff: noqa: F403
from tests.support.oracle.answers import *
from tests.support.oracle.cells import *
from tests.support.oracle.maxima import *
from tests.support.oracle.regions import *
from tests.support.oracle.statistics import *
from tests.support.oracle.sums import *
from tests.support.oracle.windows import *
