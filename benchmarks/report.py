"""Prints Markdown tables."""

import statistics

OURS, WITHOUT_NATIVE, STOCK = "jaxpool", "XLA route", "stock JAX"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def short(number):
    """Formats `number` with two or three digits, and no exponent."""
    return f"{number:.{0 if number >= 10 else 1 if number >= 2 else 2}f}"


class Table:
    """Each row is jaxpool's time, and how many times as long each of the others takes."""

    def __init__(self, title, others):
        self.title, self.others, self.rows = title, others, {"last": {}, "first": {}}
        print_header(title, "Case", "Channels", f"{OURS}, ms", *others)

    def add(self, name, layout, seconds):
        self.rows[layout][name] = seconds
        ratios = (short(seconds[o] / seconds[OURS]) if o in seconds else "" for o in self.others)
        print_row(name, layout, short(1e3 * seconds[OURS]), *ratios)

    def ratios(self, layout, other, ours=OURS):
        rows = self.rows[layout].items()
        return {name: row[other] / row[ours] for name, row in rows if {other, ours} <= {*row}}

    def summarize(self):
        columns = "Against", "Channels", "Mean", "Worst", "Cases behind", "Worst case"
        print_header(f"{self.title}, in sum", *columns)
        for other in self.others:
            self.summarize_one(other, other)
        self.summarize_one(STOCK, STOCK, WITHOUT_NATIVE)

    def summarize_one(self, label, other, ours=OURS, names=None):
        label += "" if ours == OURS else f", by the {ours}"
        label += "" if names is None else f", {other}"
        for layout in self.rows:
            ratios = self.ratios(layout, other, ours)
            ratios = {name: ratios[name] for name in ratios if names is None or name in names}
            if ratios:
                worst = min(ratios, key=ratios.get)
                figures = statistics.geometric_mean(ratios.values()), ratios[worst]
                behind = f"{sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}"
                print_row(label, layout, *map(short, figures), behind, worst)
