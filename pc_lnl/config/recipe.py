"""The settings of training."""

import dataclasses
import math
from typing import Self

from pc_lnl.config.fields import Settings, redefault, setting
from tfrecords_tools.errors import InputError


@dataclasses.dataclass(frozen=True)
class Recipe(Settings):
    """How to train. The defaults are those of `fast`."""

    epochs: int | None = setting(
        None, "passes over the data; by default 30, or more for a small set", within=(1, 100_000)
    )
    batch_size: int = setting(
        32, "clouds in a step; by default fewer in a short run", within=(2, 65536)
    )
    optimizer: str = setting("muon", "the optimizer", choices=("muon", "adamw", "sgd"))
    learning_rate: float = setting(4e-3, "the highest rate", within=(1e-8, 100))
    final_rate_share: float = setting(0.0, "share of it left after the cosine", within=(0, 1))
    warmup_share: float = setting(0.05, "share of the steps spent warming up", within=(0, 0.9))
    weight_decay: float = setting(0.1, "L2 for SGD, otherwise decoupled", within=(0, 10))
    label_smoothing: float = setting(
        0.2, "probability given to the other classes", within=(0, 0.45)
    )
    stretch: float = setting(1.25, "scale each axis by 1/this to this", within=(1, 10))
    shift: float = setting(0.1, "move the cloud by up to this, in radii", within=(0, 0.5))
    jitter: float = setting(0.0, "standard deviation of noise on points, in radii", within=(0, 1))
    shear: float = setting(0.0, "lean and skew by up to this slope, mostly far less", within=(0, 1))
    scan_flaws: float = setting(
        0.0, "share of the clouds given each of occlusion, clutter and range noise", within=(0, 1)
    )
    sparse_scans: float = setting(
        0.0, "share of the clouds replaced by a sparse scan from one side", within=(0, 1)
    )
    mix: float = setting(
        0.0, "share of the clouds that get a part of another, and of its label", within=(0, 1)
    )
    mirror: bool = setting(False, "train on mirror images too, if no class is another's")
    turn: float = setting(0.0, "share of the clouds turned to any heading", within=(0, 1))
    orientation: str = setting(
        "upright", "any, for objects that may lie any way up", choices=("upright", "any")
    )
    balance: bool | None = setting(
        None,
        "weigh the loss so that every class counts the same; by default in a small, skewed set",
    )
    validation_share: float = setting(
        0.05, "share of the training split held out, unless the data has its own", within=(0, 0.5)
    )
    train_on_all: bool = setting(False, "train on the test and validation clouds too")
    init: str | None = setting(
        None,
        "start from this model's backbone, or none; by default a shipped one's, for a small set",
    )
    freeze: bool = setting(
        False, "keep the backbone of init, and train only the head; by default for very few clouds"
    )
    teacher: str | None = setting(
        None, "also learn the answers of this model, or the mean answers of a folder of runs"
    )
    mixed_precision: bool | None = setting(
        None,
        "compute in bfloat16; by default on GPUs made for it, and for accurate on such CPUs",
    )
    seed: int = setting(1, "decides all that is random", within=(0, 2**31 - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.freeze and not self.init:
            raise InputError("freeze keeps the backbone of a trained model; name one with init")

    def fitted(
        self,
        num_clouds: int,
        replicas: int = 1,
        may_shrink_batch: bool = False,
        shown: int = 24_000,
    ) -> Self:
        """Fills in what depends on the data and the devices.

        A small set's clouds are `shown` so many times in all, or a sixth of that for a head alone.
        A batch that may shrink does so, down
        to 8 clouds, until the run has 100 steps. The replicas share a batch equally.
        """
        if num_clouds < replicas:
            raise InputError(f"{replicas} replicas cannot share {num_clouds} training clouds")
        shown //= 6 if self.freeze else 1
        epochs = self.epochs or min(200, max(30, math.ceil(shown / num_clouds)))
        batch = self.batch_size
        if may_shrink_batch:
            batch = min(batch, max(8, num_clouds * epochs // 100))
        batch = replicas * min(math.ceil(batch / replicas), num_clouds // replicas)
        return dataclasses.replace(self, epochs=epochs, batch_size=batch)


@dataclasses.dataclass(frozen=True)
class SceneRecipe(Recipe):
    """How to train on scenes, whose clouds are windows. `shift` and `jitter` count in cells."""

    batch_size: int = redefault(Recipe, "batch_size", 4)
    learning_rate: float = redefault(Recipe, "learning_rate", 6e-3)
    label_smoothing: float = redefault(Recipe, "label_smoothing", 0.02)
    shift: float = redefault(Recipe, "shift", 0.0)
    mirror: bool = redefault(Recipe, "mirror", True)
    turn: float = redefault(Recipe, "turn", 1.0)
    balance: bool | None = redefault(Recipe, "balance", False)
    validation_share: float = redefault(Recipe, "validation_share", 0.15)
    mixed_precision: bool | None = redefault(Recipe, "mixed_precision", False)
    relief: float = setting(
        0.1, "add hills of up to this slope to a scene, mostly far less", within=(0, 2)
    )
    paste: float = setting(
        0.5, "share of a scene's windows that get rare classes from another", within=(0, 1)
    )
    hide_tops: float = setting(
        0.3, "share of a scene's windows that lose all above a random height", within=(0, 1)
    )
    thinning: float = setting(
        0.3, "a scene's window keeps from this share of its points to all", within=(0.001, 1)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("scan_flaws", "sparse_scans", "mix", "teacher", "freeze", "mixed_precision"):
            if getattr(self, name):
                raise InputError(f"{name} is for objects; leave it out for segmentation")
        if self.orientation != "upright":
            raise InputError("a scene is always upright; leave out orientation")


PAPER_RECIPE = Recipe(
    epochs=500,
    batch_size=12,
    optimizer="sgd",
    learning_rate=0.1,
    final_rate_share=0.01,
    warmup_share=0.0,
    weight_decay=1e-4,
    shift=0.0,
    jitter=0.01,
)
"""That of Lu et al., the default for `paper` and `dgcnn`."""
