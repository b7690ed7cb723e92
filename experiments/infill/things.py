"""Houses and smaller things, in metres."""

import numpy as np

from experiments.infill.site import BUILDING, OTHER, Site


def _step(angle: float, along: float, across: float) -> np.ndarray:
    place = (along + 1j * across) * np.exp(1j * angle)
    return np.array([place.real, place.imag])


def add_terrace(site: Site) -> None:
    """One to eight houses wall to wall, with chimneys, dormers and lower rooms at the back."""
    uniform, (middle, angle, ground) = site.random.uniform, site.anywhere()
    depth, usual, count = uniform(6, 14), 2.5 * 5 ** uniform(), site.random.integers(1, 9)
    for _ in range(count):
        length, own = uniform(4, 9) * (2 if count < 3 else 1), depth + uniform(-1, 1)
        middle = middle + _step(angle, length / 2, 0)
        box, eaves = site.box(middle, angle, (length, own)), ground + usual * uniform(0.85, 1.25)
        inward = own / 2 - np.abs(box.across), length / 2 - np.abs(box.along)
        runs = [inward[0], inward[1], np.minimum(*inward), (box.across + own / 2) / 4]
        rise = runs[site.random.choice(4, p=[0.45, 0.25, 0.2, 0.1])] * np.tan(uniform(0.25, 1.1))
        rise = np.minimum(rise, uniform(2, 9))
        if uniform() < 0.25:
            rise = uniform(0, 0.6) * (np.minimum(*inward) < 0.3)
        site.build(box, eaves + rise, BUILDING)
        for side, above in [(0.8, 1.5), (2.5, 0.8)] * site.random.integers(3):
            spot = middle + _step(angle, uniform(-0.35, 0.35) * length, uniform(-0.35, 0.35) * own)
            part = site.box(spot, angle, tuple(uniform(0.6, 1.3, 2) * side))
            if len(part.along) and (site.codes[part.pixels] == BUILDING).all():
                site.build(part, site.tops[part.pixels].mean() + uniform(0.3, 1) * above, BUILDING)
        if uniform() < 0.6:
            size = length * uniform(0.4, 1), uniform(2, 8)
            spot = middle + _step(angle, (length - size[0]) / 2, (own + size[1]) / 2)
            room = site.box(spot, angle, size)
            top = ground + uniform(2.4, max(3, 0.8 * usual))
            site.build(room, top - _pitch(site) * np.abs(room.along), BUILDING)
        middle = middle + _step(angle, length / 2, 0)


def add_shed(site: Site) -> None:
    """A low, small building."""
    uniform, (middle, angle, ground) = site.random.uniform, site.anywhere()
    box = site.box(middle, angle, (uniform(3, 7), uniform(2.3, 4)))
    site.build(box, ground + uniform(2.3, 3.6) - _pitch(site) / 2 * np.abs(box.across), BUILDING)


def _pitch(site: Site) -> float:
    return max(0.0, site.random.uniform(-0.8, 0.8))


def add_fence(site: Site) -> None:
    """A garden wall or a fence, on open ground."""
    uniform, (middle, angle, _) = site.random.uniform, site.anywhere()
    box = site.box(middle, angle, (uniform(4, 20), uniform(0.15, 0.35)))
    if len(box.along) and site.is_open[box.pixels].mean() > 0.6:
        site.build(box, site.terrain[box.pixels] + uniform(0.8, 2.2), OTHER)


def add_cars(site: Site) -> None:
    """A row of cars and vans, side by side or end to end, wherever the ground is free."""
    uniform, (middle, angle, _) = site.random.uniform, site.anywhere()
    gap = (
        _step(angle, 0, uniform(2.3, 3)) if uniform() < 0.5 else _step(angle, uniform(5.3, 6.5), 0)
    )
    for i in range(site.random.integers(1, 7)):
        length, width = uniform(3.5, 5), uniform(1.6, 1.95)
        box = site.box(middle + i * gap, angle + uniform(-0.06, 0.06), (length, width))
        if (
            len(box.along)
            and site.is_open[box.pixels].mean() > 0.7
            and not site.codes[box.pixels].any()
        ):
            top = uniform(1.35, 1.7) if uniform() < 0.85 else uniform(1.8, 2.6)
            marks = [
                -0.5,
                -0.46,
                uniform(-0.42, -0.25),
                uniform(0, 0.12),
                uniform(0.24, 0.32),
                0.44,
                0.5,
            ]
            profile = np.interp(box.along / length, marks, [0.6, 1, top, top, 1, 0.8, 0.5])
            rounded = profile * (1 - 0.35 * np.abs(2 * box.across / width) ** 6)
            site.build(box, site.terrain[box.pixels] + rounded, OTHER)


def add_clutter(site: Site) -> None:
    """A bin, a bench, a trailer or a parasol, among whatever grows there."""
    uniform, (middle, angle, ground) = site.random.uniform, site.anywhere()
    box = site.box(middle, angle, (0.6 * 6 ** uniform(), 0.6 * 4.5 ** uniform()))
    if len(box.along) and not site.codes[box.pixels].any():
        slope = np.hypot(box.along, box.across) * _pitch(site) / 2 + box.along * uniform(0, 0.15)
        site.build(box, ground + uniform(0.5, 2.3) - slope, OTHER)


PER_HECTARE = {add_terrace: 8, add_shed: 15, add_cars: 50, add_fence: 40, add_clutter: 100}
"""The most of each."""
