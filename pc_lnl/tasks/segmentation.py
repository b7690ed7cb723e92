"""One label for each point of a scene."""

import keras

from pc_lnl.config import Network
from pc_lnl.tasks.objectives import MeanIoU, OverallAccuracy
from pc_lnl.tasks.task import Task
from pc_lnl.types import Tensor


class Segmentation(Task):
    """Names the class of each point from its own features. A label of -1 is left out."""

    score = "miou"

    @staticmethod
    def head(outputs: dict[str, Tensor], network: Network) -> Tensor:
        return outputs["point_features"]

    def metrics(self) -> list[keras.Metric]:
        return [OverallAccuracy(self.num_classes), MeanIoU(self.num_classes)]

    def weight_power(self) -> float:
        # A scene's classes differ a thousandfold in size, and each counts the same in mIoU.
        return -1 if self.config.recipe.balance else -0.25
