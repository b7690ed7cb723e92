"""The networks as a Keras Tuner search space."""

from typing import Any, Unpack

import keras
import keras_tuner

from pc_lnl.config import Config
from pc_lnl.config.keywords import SpaceKeywords
from pc_lnl.tasks.building import task_of
from pc_lnl.training.compilation import compile_trainer
from pc_lnl.tuning.space import split_choices
from tfrecords_tools.errors import InputError


class HyperModel(keras_tuner.HyperModel):
    """A network and its recipe, for any of Keras Tuner's tuners.

    >>> keras_tuner.RandomSearch(pc_lnl.HyperModel("paper", 10, k=[10, 20]), "val_loss")

    Args:
        model: `"fast"`, `"accurate"`, `"paper"`, `"dgcnn"` or, for scenes, `"pyramid"`.
        num_classes: how many logits.
        steps: how many a whole trial takes, for the schedule. Without it the rate is constant.
        **options: the settings of `train`. `k`, `num_blocks`, `width` and `learning_rate`
            take lists of values to try; the first two vary by default.
    """

    objective = keras_tuner.Objective("val_oa", "max")
    """Validation accuracy, as the built models name it. An instance for scenes has mIoU."""

    def __init__(
        self,
        model: str = "fast",
        num_classes: int = 40,
        steps: int | None = None,
        **options: Unpack[SpaceKeywords],
    ) -> None:
        super().__init__()
        if options.get("init"):
            raise InputError("a HyperModel starts from scratch; pc_lnl.tune takes init")
        self.num_classes, self.steps = num_classes, steps
        self.choices, self.fixed = split_choices({"model": model, **options})
        task = task_of(Config.from_options(self.fixed), num_classes)
        self.objective = keras_tuner.Objective(f"val_{task.score}", "max")

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """A compiled model of the augmentations and, as its last layer, the network."""
        config = Config.from_options(self.fixed | choose(hp, self.choices))
        task = task_of(config, self.num_classes)
        return compile_trainer(task, task.build_network(), self.steps)


def choose(hp: keras_tuner.HyperParameters, choices: dict[str, list[Any]]) -> dict[str, Any]:
    """Declares the choices to a tuner, and returns its current value for each."""
    return {name: hp.Choice(name, values) for name, values in choices.items()}
