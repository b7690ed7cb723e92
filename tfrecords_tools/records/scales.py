"""Brings the colours and intensities of a data set's files to one scale."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfrecords_tools.cloud import Cloud
from tfrecords_tools.scene import Scene

_NAMES = ("colour", "intensity")
_FRACTION, _8_BITS, _16_BITS = 1.0, 255.0, 65535.0


class Scale(NamedTuple):
    """The full scale that a file declares, and the least usual one that holds its values."""

    declared: float | None
    needed: float


def find_scales(cloud: Cloud | Scene) -> dict[str, Scale]:
    """The scales of a cloud's colour and intensity."""
    tops = {name: cloud.attributes[name].max() for name in _NAMES if name in cloud.attributes}
    return {
        name: Scale(
            cloud.full_scales.get(name),
            _FRACTION if top <= _FRACTION else _8_BITS if top <= _8_BITS else _16_BITS,
        )
        for name, top in tops.items()
    }


def unify_scales(
    clouds: Sequence[Mapping[str, Scale]],
) -> tuple[dict[str, float], list[dict[str, float]]]:
    """The data set's full scales, and the factors other than 1 that bring each cloud to them."""
    full_scales = {}
    factors: list[dict[str, float]] = [{} for _ in clouds]
    for name in _NAMES:
        if meanings := _meanings(name, {scales[name] for scales in clouds if name in scales}):
            full_scales[name] = full = max(meanings.values())
            for scales, own in zip(clouds, factors, strict=True):
                if name in scales and meanings[scales[name]] != full:
                    own[name] = full / meanings[scales[name]]
    return full_scales, factors


def _meanings(name: str, scales: set[Scale]) -> dict[Scale, float]:
    """The full scale of each kind of file, or nothing if the data does not settle it.

    Of the files that declare none, those with values up to 1 hold fractions. The others share the
    scale that the brightest needs, so a dark file among 16-bit ones stays dark.
    """
    declared = {scale: scale.declared for scale in scales if scale.declared}
    silent = scales - declared.keys()
    shared = max((scale.needed for scale in silent), default=_FRACTION)
    if not declared and (name == "intensity" or {s.needed for s in silent} == {_8_BITS}):
        return {}  # intensity has no usual scale, and colours up to 255 may be dark 16-bit ones
    if name == "intensity" and {scale.needed for scale in declared} == {shared}:
        # Scanners put 8-bit counts into 16-bit fields, and their text exports keep the counts.
        return dict.fromkeys(silent, max(declared.values())) | declared
    return {s: _FRACTION if s.needed == _FRACTION else shared for s in silent} | declared
