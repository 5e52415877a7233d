"""One call, and the way in which its input arrives. Plain data, which prints as its own source."""

from typing import NamedTuple


class Mapping(NamedTuple):
    """Several inputs, joined along `axis`, that one transformation hands to the call in turn."""

    kind: str  # "vmap", "scan" or "shard_map"
    members: int
    axis: int
    shares_arrays: bool  # one mask, samples or indices for all the members
    differentiated_inside: bool


class Sharding(NamedTuple):
    kind: str  # "Auto" or "Explicit"
    devices: dict  # how many share each sharded axis of the input
    which: str  # "input", "others" (the mask, indices, tangent and cotangent) or "all"
    ids_like: int | None = None  # the axis of the input whose devices share out the segment ids


class Case(NamedTuple):
    operator: str
    shape: tuple
    options: dict
    dtype: str = "float32"
    arrays: tuple = ()  # the name, shape and dtype of each array argument but `x`
    data: tuple = ("distinct",)  # functions of `sampling`; each gives an input for the one program
    seed: int = 0
    route: str | None = None
    passing: str = "argument"  # or "closed over", "eager", "disable_jit" or "exported"
    symbolic: tuple = ()  # the axes whose lengths an export leaves open
    source: tuple | None = None  # a name from `sources`, and the axis that it works along
    mapping: Mapping | None = None
    sharding: Sharding | None = None
    library: str = "numpy"  # whose arrays the caller holds
    x64: str = "off"  # or "on"; "allow" for explicit dtypes alone; "left over" from when it was on
    differentiate_with_indices: bool = False
    optimize: bool = False  # have LLVM optimise too, which takes longer

    def changes(self):
        """Returns the fields that are not at their defaults."""
        defaults = self._field_defaults
        return {k: v for k, v in self._asdict().items() if k not in defaults or v != defaults[k]}

    def as_program(self):
        fields = "".join(f"    {name}={value!r},\n" for name, value in self.changes().items())
        return (
            'import sys; sys.path.insert(0, ".")  # run it in the repository\'s root\n'
            "from math import inf\n"
            "from tests.hunt.case import Case, Mapping, Sharding\n"
            "from tests.hunt.check import check, configure\n\n"
            f"configure()\ncheck(Case(\n{fields}))\n"
        )

    @property
    def is_weighted(self):
        return "weights" in self.options or any(array[0] == "weights" for array in self.arrays)

    @property
    def computed_dtype(self):
        """Returns the dtype that JAX takes the input to have."""
        keeps_64_bits = self.x64 == "on" or (self.x64, self.library) == ("allow", "jax")
        return self.dtype if keeps_64_bits else self.dtype.replace("64", "32")
