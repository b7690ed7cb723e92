"""The trained models that come with the package."""

from pathlib import Path

SHIPPED = {
    name: Path(__file__).parents[1] / "shipped" / name
    for name in ("modelnet40", "modelnet40-tumbled", "aerial")
}
"""Each one's folder, by its name."""

DEFAULT_CLASSIFIER, DEFAULT_SEGMENTER = "modelnet40", "aerial"

STARTS = {"upright": "modelnet40", "any": "modelnet40-tumbled"}
"""The model from which a small set is trained, by its orientation."""
