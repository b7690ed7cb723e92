"""What all trained models share, and what those share that hold a Keras network."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from pc_lnl.config import Preparation
from pc_lnl.storage.card import Card
from pc_lnl.storage.paths import MODEL_FILE, RUN_FILE
from tfrecords_tools.errors import InputError
from tfrecords_tools.files import PathLike

if TYPE_CHECKING:
    import keras


class Model:
    """A trained model of either task, wherever it runs."""

    card: Card

    @property
    def class_names(self) -> list[str]:
        """The classes, in the order of the probabilities."""
        return list(self.card.class_names)

    @property
    def preparation(self) -> Preparation:
        """How clouds are read and prepared."""
        return self.card.preparation


class KerasModel(Model):
    """A Keras network with its card."""

    model: "keras.Model"

    @classmethod
    def from_card(cls, model: "keras.Model", card: Card) -> Self:
        """Joins a network and its card, as a saved model holds them."""
        joined = cls.__new__(cls)
        joined._adopt(model, card)
        return joined

    def save(self, path: PathLike) -> None:
        """Writes a `.keras` file or, for any other name, a folder that holds one.

        It replaces a model that was saved there before, but never the model of a run.
        """
        from pc_lnl.storage.archive import write_model

        file = Path(path) if Path(path).suffix == ".keras" else Path(path, MODEL_FILE)
        if file.name == MODEL_FILE and file.with_name(RUN_FILE).exists():
            raise InputError(f"{file.parent} is a run folder, whose model stays; save elsewhere")
        write_model(file, self.model, self.card)

    def _adopt(self, model: "keras.Model", card: Card) -> None:
        if model.output_shape[-1] != len(card.class_names):
            raise InputError(
                f"the model has {model.output_shape[-1]} outputs but there are "
                f"{len(card.class_names)} class names"
            )
        if model.input_shape[-1] != card.preparation.channels:
            raise InputError(
                f"the model takes {model.input_shape[-1]} channels but the preparation gives "
                f"{card.preparation.channels}; pass the preparation that it was trained with"
            )
        self.model, self.card = model, card
