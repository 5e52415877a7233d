"""Draws `samples.png`: where `roi_align` samples one box, with and without `aligned`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxpool

HEIGHT, WIDTH, BINS, RATIO = 6, 8, 2, 2
BOX = left, top, right, bottom = 1, 1, 7, 5

# In an image, cell i covers [i, i + 1]. A map of its centres gives back each sample's place.
centres = np.indices((HEIGHT, WIDTH), np.float32) + 0.5
figure, panels = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for panel, aligned in zip(panels, (False, True), strict=True):
    boxes = np.float32([[0, *BOX]])
    ((y, x),) = jaxpool.roi_align(centres[None], boxes, BINS * RATIO, 1, 1, aligned)
    panel.plot(*centres[::-1].reshape(2, -1), "+", color="#999999", label="a cell's centre")
    panel.vlines(np.linspace(left, right, BINS + 1), top, bottom, "#4c78a8", label="the box's bins")
    panel.hlines(np.linspace(top, bottom, BINS + 1), left, right, "#4c78a8")
    panel.plot(x.ravel(), y.ravel(), "o", color="#f58518", label="a sample")
    panel.set(xlim=(0, WIDTH), ylim=(HEIGHT, 0), aspect=1, title=f"aligned={aligned}")
    panel.grid(color="#eeeeee")
    panel.set_axisbelow(True)
figure.legend(
    *panel.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
)
figure.savefig(Path(__file__).with_name("samples.png"), dpi=100)
