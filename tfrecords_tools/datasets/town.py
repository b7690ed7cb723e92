"""A generated airborne scan of a small town, with an ASPRS class for each point.

The town is a rotated grid of lots. Each lot has a strip of street with cars, a house, a hedge and
trees. A pulse looks only at its own lot, so the time grows linearly with the area.
"""

import dataclasses
from pathlib import Path

import numpy as np

from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike, atomic

CAR, GROUND, VEGETATION, BUILDING = 1, 2, 5, 6

ORIGIN = (651_000.0, 6_860_000.0, 0.0)
"""Where `write_town` puts the corner of the scan, in the coordinate system `EPSG`."""

EPSG = 2154

_LOT_WIDTH, _LOT_DEPTH = 22.0, 28.0
_RANGE_NOISE = 0.02
_MAX_RETURNS = 4


@dataclasses.dataclass(frozen=True)
class _Lots:
    """Where each pulse falls: its lot, and the metres `along` the street and `back` from it."""

    lot: np.ndarray
    along: np.ndarray
    back: np.ndarray
    random: np.random.Generator

    def draw(self, low: float, high: float) -> np.ndarray:
        """For each pulse, a uniform random value that its whole lot shares."""
        return self.random.uniform(low, high, self.lot.max() + 1)[self.lot]

    def chance(self, probability: float) -> np.ndarray:
        """For each pulse, whether its lot has a thing. Lot 0, in the middle, has everything."""
        return (self.draw(0, 1) < probability) | (self.lot == 0)


def town(
    seed: int, size: float = 60.0, density: float = 12.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scans a random town from the air.

    Args:
        seed: chooses the town.
        size: the side of the square, in metres.
        density: pulses a square metre. In vegetation, a pulse gives several points.

    Returns:
        `(n, 3)` float64 points in metres, in scan order; `(n, 2)` uint8 return number and number
        of returns; and `(n,)` uint8 codes: 1 car, 2 ground, 5 vegetation and 6 building.
    """
    if not (size > 0 and density > 0):
        raise InputError(f"size and density must be above 0, not {size} and {density}")
    random = np.random.default_rng(seed)
    xy = _pulses(random, size, density)
    lots, centres = _lots(random, xy, size)
    ground, floor = _terrain(random, np.stack([xy, centres]))

    surface, codes = ground + random.normal(0, 0.015, len(xy)), np.full(len(xy), GROUND, np.uint8)
    has_house = lots.chance(0.75)
    for code, top in (
        (CAR, ground + _cars(lots)),
        (BUILDING, np.where(has_house, _houses(lots, ground, floor), np.nan)),
    ):
        hit = top > surface
        surface[hit], codes[hit] = top[hit], code

    echoes = [ground + height for height in _foliage(lots, has_house)]
    heights = -np.sort(-np.stack(echoes, axis=1), axis=1)[:, : _MAX_RETURNS - 1]
    is_echo = heights > surface[:, None] + 0.3
    reaches_surface = ~is_echo[:, 0] | (random.random(len(xy)) < 0.55)
    is_return = np.column_stack([is_echo, reaches_surface])

    pulse, slot = np.nonzero(is_return)
    z = np.column_stack([heights, surface])[pulse, slot]
    points = np.column_stack([xy[pulse], z + random.normal(0, _RANGE_NOISE, len(z))])
    numbers = is_return.cumsum(axis=1, dtype=np.uint8)
    returns = np.column_stack([numbers[pulse, slot], numbers[pulse, -1]])
    return points, returns, np.where(slot < _MAX_RETURNS - 1, np.uint8(VEGETATION), codes[pulse])


def write_town(
    path: PathLike, seed: int, size: float = 60.0, density: float = 12.0, *, labelled: bool = True
) -> Path:
    """Saves a `town` as LAS 1.4 or, by its suffix, LAZ. Unless `labelled`, every class is 0."""
    import laspy
    import pyproj

    points, returns, codes = town(seed, size, density)
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.001), np.array(ORIGIN)
    header.add_crs(pyproj.CRS.from_epsg(EPSG))
    scan = laspy.LasData(header)
    scan.xyz = points + ORIGIN
    scan.return_number, scan.number_of_returns = returns.T
    scan.intensity = np.random.default_rng(seed).integers(800, 1600, len(codes)) // returns[:, 1]
    scan.classification = codes * labelled
    with atomic(Path(path)) as draft:
        scan.write(draft)
    return Path(path)


def _pulses(random: np.random.Generator, size: float, density: float) -> np.ndarray:
    """`(n, 2)` places on the zigzag lines of an oscillating mirror."""
    lines = max(2, round(size * density**0.5 / 1.2))
    time = np.linspace(0, lines, max(4, round(size**2 * density)))
    xy = np.column_stack([np.abs(time % 2 - 1), time / lines]) * size
    return np.abs(size - np.abs(size - xy - random.normal(0, 0.25 / density**0.5, xy.shape)))


def _lots(random: np.random.Generator, xy: np.ndarray, size: float) -> tuple[_Lots, np.ndarray]:
    """Each pulse's place in its lot, and that lot's centre."""
    angle = random.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    sides = np.array([_LOT_WIDTH, _LOT_DEPTH])
    cells, places = np.divmod((xy - size / 2) @ rotation + sides / 2, sides)
    column, row = cells.astype(int).T
    span = 2 * int(np.abs(cells).max()) + 1
    # Every second row is mirrored, so that two rows share a street.
    back = np.where(row % 2, _LOT_DEPTH - places[:, 1], places[:, 1])
    lots = _Lots(row % span * span + column % span, places[:, 0], back, random)
    return lots, cells * sides @ rotation.T + size / 2


def _terrain(random: np.random.Generator, xy: np.ndarray) -> np.ndarray:
    """The height of gently rolling ground: a sum of waves."""
    height = np.full(xy.shape[:-1], random.uniform(20, 120))
    for length in (260, 130, 60, 25, 9):
        angle, phase = random.uniform(0, 2 * np.pi, 2)
        distance = xy @ np.array([np.cos(angle), np.sin(angle)])
        height += 0.005 * length * np.sin(2 * np.pi * distance / length + phase)
    return height


def _cars(lots: _Lots) -> np.ndarray:
    """The height above the ground of the cars that are parked in the street; NaN beside them."""
    height = np.full(len(lots.lot), np.nan)
    for place in (6, 15):
        along = np.abs(lots.along - place - lots.draw(-1.5, 1.5)) / lots.draw(1.9, 2.4)
        across = np.abs(lots.back - lots.draw(2.6, 3.0)) / 0.9
        profile = np.interp(along, [0.35, 0.6, 0.9, 1], [1, 0.65, 0.58, 0.4])
        body = lots.draw(1.4, 1.8) * profile * (1 - 0.3 * np.minimum(across, 1) ** 6)
        height = np.where(lots.chance(0.5) & (along < 1) & (across < 1), body, height)
    return height


def _houses(lots: _Lots, ground: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The height at which a pulse hits a roof or, just outside it, a wall; NaN elsewhere."""
    along, back = lots.along - lots.draw(10, 12), lots.back - lots.draw(13, 14.5)
    half_width, half_depth = lots.draw(4.5, 7), lots.draw(3.5, 5)
    to_side, to_front = half_width - np.abs(along), half_depth - np.abs(back)
    inside = np.minimum(to_side, to_front)
    is_flat = lots.draw(0, 1) < 0.35
    eaves = floor + lots.draw(3, 7) + is_flat * lots.draw(0, 5)
    gable = lots.draw(0.5, 1) * np.where(lots.draw(0, 1) < 0.7, to_front, to_side.clip(max=5))
    parapet = 0.4 * (inside < 0.3)
    is_chimney = np.maximum(np.abs(along - lots.draw(-3, 3)), np.abs(back - 1)) < 0.4
    roof = eaves + np.where(is_flat, parapet, gable) + is_chimney

    count = len(roof)
    hits_wall = (inside > -0.2) & (lots.random.random(count) < 0.5)
    wall = ground + (roof - ground) * lots.random.uniform(0.1, 1, count)
    return np.select([inside > 0, hits_wall], [roof, wall], np.nan)


def _foliage(lots: _Lots, has_house: np.ndarray) -> list[np.ndarray]:
    """Heights above the ground of the echoes from leaves; NaN where a pulse has none."""
    top, bottom = np.full((2, len(lots.lot)), np.nan)
    # Along, back, the largest radius, and where it grows. A lot without a house is a park.
    for along, back, largest, grows in (
        (5.0, 23.5, 4.0, lots.chance(0.7)),
        (16.5, 23.5, 4.0, lots.chance(0.5)),
        (7.0, 13.0, 5.5, ~has_house),
        (17.0, 11.0, 4.0, ~has_house & lots.chance(0.6)),
    ):
        east = lots.along - along - lots.draw(-0.8, 0.8)
        north = lots.back - back - lots.draw(-0.4, 0.4)
        radius = lots.draw(0.55, 0.9) * largest
        lobes = 1 + 0.06 * np.sin(5 * np.arctan2(north, east) + lots.draw(0, 2 * np.pi))
        dome = 1 - (east**2 + north**2) / (radius * lobes) ** 2
        half_height = radius * lots.draw(0.8, 1.4)
        half = half_height * np.sqrt(np.where(grows & (dome > 0), dome, np.nan))
        centre = lots.draw(1.5, 3.5) + half_height
        top, bottom = np.fmax(top, centre + half), np.fmin(bottom, centre - half)

    random, count = lots.random, len(top)
    top += 0.4 * np.sin(2.1 * lots.along) * np.sin(1.7 * lots.back)
    echoes, depth = [], random.exponential(0.5, count)
    for probability in (0.92, 0.6, 0.35):
        is_hit = (top - depth > bottom) & (random.random(count) < probability)
        echoes.append(np.where(is_hit, top - depth, np.nan))
        depth += 0.8 + random.exponential(1.2, count)

    across = np.abs(lots.back - 6) / lots.draw(0.5, 0.8)
    is_hedge = lots.chance(0.6) & (across < 1) & (np.abs(lots.along - 9.5) < lots.draw(4, 8))
    hedge = lots.draw(1.3, 2.2) - 0.4 * across**2 - random.exponential(0.18, count)
    return [*echoes, np.where(is_hedge, hedge, np.nan)]
