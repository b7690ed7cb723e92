"""Changes to the ground itself."""

import numpy as np
from scipy import ndimage

from experiments.infill.site import BUILDING, GROUND, LOW_VEGETATION


def with_banks(xyz: np.ndarray, codes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Raises the land beyond some winding lines by up to 5 m, as at a river or a railway."""
    plan, heights = xyz[:, :2] @ [1, 1j], xyz[:, 2].copy()
    for _ in range(random.poisson(np.ptp(plan.real) / 40)):
        place = (plan - random.choice(plan)) * np.exp(2j * np.pi * random.random())
        across = place.real + random.uniform(0, 6) * np.sin(place.imag / random.uniform(6, 25))
        rise = random.uniform(0.5, 5)
        ramp = np.clip(across / (rise * random.uniform(0.4, 2.5)), 0, 1)
        if np.count_nonzero((ramp % 1 > 0) & (codes == BUILDING)) < 500:
            heights += rise * ramp**2 * (3 - 2 * ramp)
    return np.c_[xyz[:, :2], heights]


def grow_grass(xyz: np.ndarray, codes: np.ndarray, random: np.random.Generator) -> None:
    """In patches, lifts some of the ground's points by 5 to 50 cm, as low vegetation."""
    cells = tuple((xyz[:, :2] / 0.5).astype(int).T)
    noise = random.normal(size=(2, *(axis.max() + 1 for axis in cells)))
    patches, tufts = (
        ndimage.gaussian_filter(x, s)[cells] * 3.5 * s for x, s in zip(noise, (16, 1), strict=True)
    )
    shares = np.clip(patches - random.uniform(0, 1.2), 0, 0.6) * np.clip(1 + tufts, 0, 1.5)
    grass = (codes == GROUND) & (random.random(len(xyz)) < shares)
    xyz[grass, 2] += 0.05 * random.uniform(3, 10) ** random.random(np.count_nonzero(grass))
    codes[grass] = LOW_VEGETATION
