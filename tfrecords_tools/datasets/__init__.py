"""TFDS builders for the built-in data sets."""

import contextlib
import importlib
import io
import logging
from pathlib import Path

from tfrecords_tools.sources.public import SCANOBJECTNN_VARIANTS

log = logging.getLogger(__name__)

MODELNET_RELEASES = ("hdf5", "resampled", "mesh")

_BUILDERS = {
    "shapes": ("shapes", "Shapes", ()),
    "modelnet10": ("modelnet", "Modelnet10", MODELNET_RELEASES),
    "modelnet40": ("modelnet", "Modelnet40", MODELNET_RELEASES),
    "scanobjectnn": ("scanobjectnn", "Scanobjectnn", tuple(SCANOBJECTNN_VARIANTS)),
}

BUILT_IN = tuple(_BUILDERS)


def is_built_in(name: str) -> bool:
    """Whether this is a data set's name, or `name/config` with one of its configurations."""
    name, _, config = name.lower().partition("/")
    return name in _BUILDERS and config in ("", *_BUILDERS[name][2])


def prepare_built_in(name: str, cache: Path) -> Path:
    """Builds a data set, unless the cache has it, and returns its folder."""
    name, _, config = name.lower().partition("/")
    module, builder_name, _ = _BUILDERS[name]
    builder_class = getattr(importlib.import_module(f"{__name__}.{module}"), builder_name)
    builder = builder_class(data_dir=cache, config=config or None)
    if not builder.is_prepared():
        log.info("building the data set %s, once", name)
        with contextlib.redirect_stdout(io.StringIO()):  # where TFDS announces itself
            builder.download_and_prepare()
    return Path(builder.data_dir)
