"""Times max and average pooling against the peers, case by case."""

from benchmarks.cases import ADAPTIVE, HALF, NETWORKS, UNPOOLED, UNUSUAL, Case, in_both_layouts
from benchmarks.jax_calls import INDICES, INFERENCE, TRAINING, UNPOOLING
from benchmarks.peers import checked_calls
from benchmarks.report import WITHOUT_NATIVE, Table
from benchmarks.timing import ON_GPU, time_each

TABLES = {
    "max-training": ("max", TRAINING, NETWORKS),
    "max-indices": ("max", INDICES, NETWORKS + ADAPTIVE),
    "max-adaptive": ("max", TRAINING, ADAPTIVE),
    "max-unpooling": ("max", UNPOOLING, UNPOOLED),
    "max-half": ("max", TRAINING, HALF),
    "max-unusual": ("max", TRAINING, UNUSUAL),
    "max-inference": ("max", INFERENCE, NETWORKS + ADAPTIVE),
    "avg-training": ("avg", TRAINING, NETWORKS + ADAPTIVE),
    "avg-inference": ("avg", INFERENCE, NETWORKS + ADAPTIVE),
}


def run(name, peers, drawn=None, dtype=None):
    """Prints one table, for its own cases or for those `drawn`, and returns it."""
    kind, job, cases = TABLES[name]
    if drawn:
        cases = [case._replace(dtype=cases[0].dtype) for case in drawn]
    if dtype:
        cases = [case._replace(dtype=dtype) for case in cases]
    if ON_GPU or kind != "max" or job == INFERENCE:
        peers = [peer for peer in peers if peer != WITHOUT_NATIVE]  # few native kernels apply
    if ON_GPU or (kind, job, cases[0].dtype) != ("max", TRAINING, "float32"):
        peers = [peer for peer in peers if not peer.startswith("oneDNN")]
    table = Table(f"{name}: {job}", [*peers, "copy"])
    for case in in_both_layouts(map(Case.larger_than_cache, cases) if ON_GPU else cases):
        table.add(case.name, case.layout, time_each(checked_calls(case, kind, job, peers)))
    table.summarize()
    if name == "max-training":
        plain = {case.name for case in cases if (case.size, case.stride) in [(2, 2), (3, 2)]}
        table.summarize_one("k2 s2 and k3 s2", "copy", names=plain)
        long = {case.name for case in cases if case.stride == 1 and case.size >= 5}
        table.summarize_one("k5 to k13 at stride 1", "torch", names=long)
    return table
