"""The oracle of regions. Positions are exact fractions."""

import collections
import itertools
import math
from fractions import Fraction

import numpy as np

from tests.support.oracle.answers import linked

HALF = Fraction(1, 2)


def _sample_weights(low, high, length, bins, ratio, aligned):
    """Yields, for each bin, the weight of each cell along one axis."""
    start = low - HALF * aligned
    width = high - low if aligned else max(high - low, 1)
    count = ratio if ratio > 0 else math.ceil(width / bins)
    for i in range(bins):
        weights = collections.Counter()
        for j in range(count):
            position = start + (i + (j + HALF) / count) * width / bins
            if -1 <= position <= length:
                cell, part = divmod(min(max(position, 0), length - 1), 1)
                weights.update({cell: Fraction(1 - part, count), cell + 1: Fraction(part, count)})
        yield +weights


def _cells(low, high, length, bins):
    start, end = (int(abs(each) + HALF) * (1 if each > 0 else -1) for each in (low, high))
    width = max(end - start + 1, 1)
    for i in range(bins):
        edges = start + i * width // bins, start - (-(i + 1) * width // bins)
        yield range(max(edges[0], 0), min(edges[1], length))


def _each_box(boxes):
    """Returns the leading shape of the result, and each box's image and corners."""
    if isinstance(boxes, list | tuple) or boxes.ndim == 3:
        rows = [[i, *box] for i, own in enumerate(boxes) for box in np.asarray(own, float).tolist()]
        return (len(rows),) if isinstance(boxes, list | tuple) else boxes.shape[:2], rows
    return boxes.shape[:1], np.asarray(boxes, float).tolist()


@np.errstate(all="ignore")
def _answer(maps, boxes, output_size, channels_last, links_of, where):
    """Returns the answer as a function of all the cells of `maps`, flattened and joined.

    `links_of(image, corners, sizes)` gives each bin's cells and weights, for every channel. `image`
    holds the places of the box's image in each map, channels first.
    """
    cells = np.concatenate([x.ravel() for x in maps]).astype(float)
    places = np.split(np.arange(cells.size), np.cumsum([x.size for x in maps[:-1]], dtype=int))
    places = [each.reshape(x.shape) for each, x in zip(places, maps, strict=True)]
    places = [np.moveaxis(each, -1, 1) if channels_last else each for each in places]
    (leading, rows), (images, channels) = _each_box(boxes), places[0].shape[:2]
    sizes = np.broadcast_to(output_size, 2).tolist()
    values = np.zeros((*leading, *([*sizes, channels] if channels_last else [channels, *sizes])))
    outputs = np.arange(values.size).reshape(len(rows), *values.shape[-3:])
    outputs, links = np.moveaxis(outputs, -1, 1) if channels_last else outputs, [(0, 0, 0)]
    kept = np.broadcast_to(True if where is None else where, leading).ravel()
    for own, (number, *corners) in itertools.compress(zip(outputs, rows, strict=True), kept):
        if number in range(images) and np.isfinite(corners).all():
            image = [each[int(number)] for each in places]
            bins = links_of(cells, image, list(map(Fraction, corners)), sizes)
            for (i, j), (inputs, weights) in zip(np.ndindex(*sizes), bins, strict=True):
                values.flat[own[:, i, j]] = (cells[inputs] * weights).sum(1)
                links.append((own[:, i, j, None], inputs, weights))
        elif number != -1:
            values.flat[own] = np.nan
    return linked(values, cells.shape, links)


def _on_one_map(x, answer):
    return answer._replace(vjp=lambda cotangent: answer.vjp(cotangent).reshape(x.shape))


def _aligned_links(planes, corners, sizes, scale, ratio, aligned):
    x1, y1, x2, y2 = (corner * Fraction(scale) for corner in corners)
    down = _sample_weights(y1, y2, planes.shape[1], sizes[0], ratio, aligned)
    across = _sample_weights(x1, x2, planes.shape[2], sizes[1], ratio, aligned)
    for rows, columns in itertools.product(down, across):
        inputs = planes[:, list(rows)][:, :, list(columns)]
        weights = np.outer(*(np.array(list(each.values()), float) for each in (rows, columns)))
        yield inputs.reshape(len(planes), weights.size), weights.ravel()


def roi_align(
    x,
    boxes,
    output_size,
    spatial_scale=1,
    sampling_ratio=-1,
    aligned=False,
    channels_last=False,
    where=None,
):
    def links_of(cells, image, corners, sizes):
        return _aligned_links(image[0], corners, sizes, spatial_scale, sampling_ratio, aligned)

    return _on_one_map(x, _answer([x], boxes, output_size, channels_last, links_of, where))


def multiscale_roi_align(
    features,
    boxes,
    output_size,
    spatial_scales,
    sampling_ratio=2,
    aligned=False,
    canonical_scale=224,
    canonical_level=4,
    channels_last=False,
    where=None,
):
    """Returns an answer whose tangents and gradients hold all the maps, flattened and joined."""

    def links_of(cells, image, corners, sizes):
        width, height, place = corners[2] - corners[0], corners[3] - corners[1], 0
        if width > 0 and height > 0:
            level = canonical_level + math.log2(math.sqrt(width * height) / canonical_scale) + 1e-6
            place = math.floor(level) + round(math.log2(spatial_scales[0]))
            place = min(max(place, 0), len(features) - 1)
        scale = spatial_scales[place]
        return _aligned_links(image[place], corners, sizes, scale, sampling_ratio, aligned)

    return _answer(features, boxes, output_size, channels_last, links_of, where)


def roi_pool(x, boxes, output_size, spatial_scale=1, channels_last=False, where=None):
    def links_of(cells, image, corners, sizes):
        (planes,), (x1, y1, x2, y2) = image, (each * Fraction(spatial_scale) for each in corners)
        down = _cells(y1, y2, planes.shape[1], sizes[0])
        for rows, columns in itertools.product(down, _cells(x1, x2, planes.shape[2], sizes[1])):
            winner = planes[:, 0, :0]
            for row, column in itertools.product(rows, columns):
                cell = planes[:, row, column, None]
                if not winner.size:
                    winner = cell
                winner = np.where(
                    (cells[cell] > cells[winner]) | np.isnan(cells[cell]), cell, winner
                )
            yield winner, 1

    return _on_one_map(x, _answer([x], boxes, output_size, channels_last, links_of, where))
