"""The rasters on which things are built."""

import dataclasses

import numpy as np

OTHER, GROUND, LOW_VEGETATION, BUILDING = 1, 2, 3, 6
PIXEL = 0.1


@dataclasses.dataclass
class Site:
    """Rasters of a tile: the terrain, and the top and the code of whatever is built on it."""

    terrain: np.ndarray
    is_open: np.ndarray
    tops: np.ndarray
    codes: np.ndarray
    random: np.random.Generator

    def box(self, middle: np.ndarray, angle: float, size: tuple[float, float]) -> "Box":
        """The pixels of a rectangle whose length lies at `angle`."""
        reach = np.hypot(*size) / 2
        low, high = (np.clip((middle + x) / PIXEL, 0, self.tops.shape) for x in (-reach, reach))
        pixels = np.mgrid[int(low[0]) : int(high[0]), int(low[1]) : int(high[1])].reshape(2, -1)
        place = ((pixels.T + 0.5) * PIXEL - middle) @ [1, 1j] * np.exp(-1j * angle)
        inside = (np.abs(place.real) < size[0] / 2) & (np.abs(place.imag) < size[1] / 2)
        return Box(tuple(pixels[:, inside]), place.real[inside], place.imag[inside])

    def build(self, box: "Box", tops: np.ndarray | float, code: int) -> None:
        """Raises the box's pixels to these heights."""
        higher = tops > self.tops[box.pixels]
        self.tops[box.pixels] = np.maximum(tops, self.tops[box.pixels])
        self.codes[box.pixels] = np.where(higher, code, self.codes[box.pixels])

    def anywhere(self) -> tuple[np.ndarray, float, float]:
        """A random place, heading and the terrain's height there."""
        pixel = self.random.integers(self.tops.shape)
        return pixel * PIXEL, self.random.uniform(0, 2 * np.pi), self.terrain[*pixel]


@dataclasses.dataclass(frozen=True)
class Box:
    """Some pixels, and how far along and across the rectangle each lies from its middle."""

    pixels: tuple[np.ndarray, ...]
    along: np.ndarray
    across: np.ndarray
