"""The settings of reading and preparing a cloud."""

import dataclasses
from typing import ClassVar

from pc_lnl.config.fields import Settings, redefault, setting
from tfrecords_tools.conventions import ATTRIBUTES, SCENE_ATTRIBUTES, parse_up
from tfrecords_tools.errors import InputError


@dataclasses.dataclass(frozen=True)
class Preparation(Settings):
    """How a file becomes the network's input.

    >>> pc_lnl.Preparation(up="y", num_points=512, attributes=("normals",))
    """

    task: ClassVar[str] = "classification"

    up: str = setting("z", "the files' up axis, whatever their format says: x, y, z, -x, -y or -z")
    columns: str | None = setting(
        None,
        "where tables keep x, y and z: three header names, three numbers counted from 1, or a "
        "name for each column in turn, such as time,x,y,z,intensity",
    )
    num_points: int = setting(1024, "points that the network sees", within=(16, 65536))
    attributes: tuple[str, ...] = setting(
        (),
        "what the network sees of a point besides its position (in scenes also returns, which "
        "are the default where the data has them)",
        choices=ATTRIBUTES,
    )
    real_size: bool = setting(False, "let the network see the size, if all files share a unit")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "up", parse_up(self.up))

    @property
    def raw_channels(self) -> int:
        """A raw cloud's columns: x, y, z, then any normals, colour, intensity and returns."""
        return 3 + sum(len(SCENE_ATTRIBUTES[name]) for name in self.attributes)

    @property
    def normals(self) -> bool:
        """Whether columns 3 to 5 are normals."""
        return "normals" in self.attributes

    @property
    def channels(self) -> int:
        """A prepared cloud's columns: the raw ones, then any logarithm of the size."""
        return self.raw_channels + self.real_size


@dataclasses.dataclass(frozen=True)
class ScenePreparation(Preparation):
    """How a scene becomes the network's input. `num_points` is the size of a training window.

    >>> pc_lnl.ScenePreparation(cell_size=0.5, attributes=("returns",))
    """

    task = "segmentation"

    num_points: int = redefault(Preparation, "num_points", 16384)
    attributes: tuple[str, ...] = setting((), "", choices=SCENE_ATTRIBUTES)
    cell_size: float | None = setting(
        None,
        "the side of a scene's smallest cells, in metres or the files' own unit; by default "
        "chosen from the spacing of the points and of the labels",
        within=(1e-9, 1e9),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.real_size:
            raise InputError("a scene is always seen at its real size; leave out real_size")
