"""Draws the speed-ups of one table."""

import matplotlib.pyplot as plt

_STYLES = {
    "stock JAX": ("#4c78a8", "s"),
    "torch": ("#f58518", "o"),
    "oneDNN": ("#54a24b", "^"),
    "copy": ("#79706e", "x"),
}


def draw(table, title, path):
    figure, panels = plt.subplots(1, 2, figsize=(10, 8), sharex=True, sharey=True, layout="tight")
    for panel, layout in zip(panels, table.rows, strict=True):
        for peer, (colour, marker) in _STYLES.items():
            ratios = table.ratios(layout, peer)
            panel.scatter(ratios.values(), ratios.keys(), 22, colour, marker, label=peer, zorder=2)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(xscale="log", title=f"channels {layout}", xlabel="times as long as jaxpool")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(axis="y", color="#eeeeee")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    panels[1].legend(frameon=False, loc="upper right")
    figure.suptitle(title)
    figure.savefig(path, dpi=100)
