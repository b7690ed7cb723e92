"""One label for a whole object."""

import keras

from pc_lnl.config import Network
from pc_lnl.layers import MLP, Dropout
from pc_lnl.models.backbone import DEFINITIONS
from pc_lnl.models.parts import scaled
from pc_lnl.tasks.objectives import MeanClassAccuracy, OverallAccuracy
from pc_lnl.tasks.task import Task
from pc_lnl.types import Tensor


class Classification(Task):
    """Pools a backbone's features over the cloud, and names its class."""

    score = "oa"

    @staticmethod
    def head(outputs: dict[str, Tensor], network: Network) -> Tensor:
        definition = DEFINITIONS[network.model]
        x = keras.layers.Identity(name="descriptor")(outputs["descriptor"])
        for i, units in enumerate(definition.HEAD_UNITS, 1):
            x = MLP(scaled(units, network), name=f"head_{i}")(x)
            x = Dropout(definition.HEAD_DROPOUT)(x)
        return x

    def metrics(self) -> list[keras.Metric]:
        return [OverallAccuracy(self.num_classes), MeanClassAccuracy(self.num_classes)]

    def weight_power(self) -> float:
        return -1 if self.config.recipe.balance else 0
