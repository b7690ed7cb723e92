"""Scans what was built with a real tile's own pulses."""

import laspy
import numpy as np
from scipy import ndimage

from experiments.infill.land import grow_grass, with_banks
from experiments.infill.site import BUILDING, GROUND, OTHER, PIXEL, Site
from experiments.infill.things import PER_HECTARE

_TALLEST = 24


def infilled(scan: laspy.LasData, random: np.random.Generator) -> laspy.LasData:
    """The tile, with things built in it and scanned."""
    corner = np.append(scan.xyz[:, :2].min(axis=0), 0)
    xyz, codes = scan.xyz - corner, np.array(scan.classification)
    xyz = with_banks(xyz, codes, random)
    site = _survey(xyz, codes, random)
    grow_grass(xyz, codes, random)
    hectares = site.tops.size * PIXEL**2 / 1e4
    for add, most in PER_HECTARE.items():
        for _ in range(random.poisson(hectares * most * random.uniform(0.3, 1))):
            add(site)
    hits, found = _first_hits(site, xyz)
    hidden = found > 0
    number, count = np.array(scan.return_number), np.array(scan.number_of_returns)
    # A pulse ends on what it hits. Dark paint and glass return nothing.
    kept = ~hidden | ((number >= count) & (random.random(len(xyz)) > 0.2 * (found == OTHER)))
    is_split = random.random(len(xyz)) < 0.08
    scan.xyz = corner + np.where(hidden[:, None], hits, xyz)
    scan.classification = np.where(hidden, found, codes)
    scan.return_number = np.where(hidden, 1 + is_split * random.integers(2, size=len(xyz)), number)
    scan.number_of_returns = np.where(hidden, 1 + is_split, count)
    # A tree may overhang a roof, but does not stand on one.
    beneath = site.codes[_pixels(site, xyz)] == BUILDING
    margin = ndimage.distance_transform_edt(site.codes == BUILDING)[_pixels(site, xyz)] * PIXEL
    return scan[
        kept & (hidden | ~beneath | (codes == BUILDING) | (margin < random.uniform(0, 2.5)))
    ]


def _survey(xyz: np.ndarray, codes: np.ndarray, random: np.random.Generator) -> Site:
    shape = tuple((xyz[:, :2].max(axis=0) / PIXEL).astype(int) + 1)
    pixels = tuple((xyz[:, :2] / PIXEL).astype(int).T)
    heights, covered = np.full(shape, np.nan), np.zeros(shape, bool)
    heights[tuple(axis[codes == GROUND] for axis in pixels)] = xyz[codes == GROUND, 2]
    covered[tuple(axis[np.isin(codes, (1, 4, 6, 9))] for axis in pixels)] = True
    distances, nearest = ndimage.distance_transform_edt(np.isnan(heights), return_indices=True)
    terrain = ndimage.uniform_filter(heights[*nearest], 15)
    is_open = (distances < 6) & ~ndimage.maximum_filter(covered, 5)
    return Site(terrain, is_open, np.full(shape, -np.inf), np.zeros(shape, np.uint8), random)


def _pixels(site: Site, xyz: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.clip(xyz[:, :2] / PIXEL, 0, np.array(site.tops.shape) - 1).astype(int).T)


def _first_hits(site: Site, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follows each point's ray down from the sky. Returns where it is stopped, and by what code.

    The points are shared between two flight lines, each up to 25° from the vertical.
    """
    lines = site.random.uniform(0.05, 0.45, 2) * np.exp(2j * np.pi * site.random.random(2))
    leans = site.random.choice(lines, len(xyz))
    rays = np.c_[leans.real, leans.imag, np.ones(len(xyz))]
    hits, found, lowest = xyz.copy(), np.zeros(len(xyz), np.uint8), site.terrain[_pixels(site, xyz)]
    rows = np.flatnonzero(xyz[:, 2] < lowest + _TALLEST)
    offsets = site.random.uniform(0, 0.15, len(xyz))
    for height in np.arange(_TALLEST, 0, -0.15):
        places = xyz[rows] + rays[rows] * (height - offsets[rows])[:, None]
        pixels = _pixels(site, places)
        depths = site.tops[pixels] - places[:, 2]
        stopped = depths > 0
        # Just below the top, the ray came through the roof and not through a wall.
        places[:, 2] += np.where(stopped & (depths < 0.3), depths, 0)
        hits[rows[stopped]], found[rows[stopped]] = places[stopped], site.codes[pixels][stopped]
        rows = rows[~stopped]
    return hits + site.random.normal(0, site.random.uniform(0.01, 0.05), hits.shape), found
