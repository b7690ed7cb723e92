"""Point-cloud and mesh files in, TFRecords out."""

from typing import TYPE_CHECKING

from tfrecords_tools.errors import InputError
from tfrecords_tools.lazy import lazy_attributes

if TYPE_CHECKING:
    from tfrecords_tools.cloud import Cloud
    from tfrecords_tools.conversion import convert, open_data
    from tfrecords_tools.readers import read_cloud, read_points
    from tfrecords_tools.records import Records

__all__ = ["Cloud", "InputError", "Records", "convert", "open_data", "read_cloud", "read_points"]

__getattr__ = lazy_attributes(
    __name__,
    {
        "Cloud": "cloud",
        "Records": "records",
        "convert": "conversion",
        "open_data": "conversion",
        "read_cloud": "readers",
        "read_points": "readers",
    },
)
