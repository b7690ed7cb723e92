"""A model's card: its class names and settings, stored as JSON beside the weights."""

import dataclasses
import json
import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pc_lnl.config import NETWORKS, PREPARATIONS, Network, Preparation, Scales
from pc_lnl.storage.migrations import FORMAT_VERSION, migrate_card
from pc_lnl.storage.novelty import Novelty
from pc_lnl.storage.paths import MODEL_FILE
from tfrecords_tools.classes import Classes
from tfrecords_tools.conventions import Conventions
from tfrecords_tools.errors import InputError, as_input_error
from tfrecords_tools.files import check_version
from tfrecords_tools.records.seen import Seen

FILE_NAME = "classifier.json"


@dataclasses.dataclass(frozen=True)
class Card:
    """All that a user of a network needs to know besides its weights.

    Attributes:
        class_names: in the order of the logits.
        preparation: how files are read and prepared.
        temperature: divides the logits, so that probabilities match accuracy.
        seen: the clouds that it was trained or calibrated on.
        network: the settings that it was built with, if `train` built it.
        overridden_formats: those whose own up axis gave way to `preparation.up` in training.
        scales: of the training clouds' sizes, colours and intensities.
        codes: for scenes, the codes that stand for each class in files. The first is written.
        novelty: for objects, how to tell one of another kind, if `train` made the model.
    """

    class_names: Sequence[str]
    preparation: Preparation
    temperature: float = 1.0
    seen: Seen = dataclasses.field(default_factory=Seen, repr=False)
    network: Network | None = None
    overridden_formats: Sequence[str] = dataclasses.field(default_factory=list)
    scales: Scales = dataclasses.field(default_factory=Scales)
    codes: Sequence[Sequence[int]] | None = None
    novelty: Novelty | None = None

    def __post_init__(self) -> None:
        if len(set(self.class_names)) < len(self.class_names):
            raise InputError(f"class names must differ: {', '.join(self.class_names)}")
        if not 0 < self.temperature < math.inf:
            raise InputError(f"temperature must be above 0, not {self.temperature!r}")

    @property
    def task(self) -> str:
        """`"classification"` or `"segmentation"`."""
        return self.preparation.task

    @property
    def classes(self) -> Classes | None:
        """For scenes, the class names with their codes."""
        return (
            Classes(tuple(self.class_names), tuple(map(tuple, self.codes))) if self.codes else None
        )

    @property
    def conventions(self) -> Conventions:
        """How to read a file that does not state its own up axis or columns."""
        settings = self.preparation
        return Conventions(settings.up, settings.columns, tuple(self.overridden_formats))

    def to_json(self) -> str:
        """The stored form."""
        stored = dataclasses.asdict(self) | {"seen": self.seen.to_json()}
        return json.dumps({"format_version": FORMAT_VERSION, "task": self.task, **stored})

    @classmethod
    def from_json(cls, text: str | bytes, run: Path | None = None) -> Self:
        """Reads the stored form. A card of format 1 is completed from its `run` folder."""
        stored = migrate_card(check_version(json.loads(text), FORMAT_VERSION), run)
        network = stored["network"]
        return cls(
            stored["class_names"],
            PREPARATIONS[stored["task"]](**stored["preparation"]),
            stored["temperature"],
            Seen.from_json(stored["seen"]),
            network and NETWORKS[network["model"]](**network),
            stored["overridden_formats"],
            Scales(**stored["scales"]),
            stored["codes"],
            stored["novelty"] and Novelty(**stored["novelty"]),
        )


def read_card(path: Path) -> Card:
    """Reads the card in a saved classifier."""
    with as_input_error(path, "is not a readable model"), zipfile.ZipFile(path) as archive:
        if FILE_NAME not in archive.namelist():
            raise InputError(
                "is a bare network; save it with pc_lnl.Classifier(model, class_names).save()"
            )
        return Card.from_json(
            archive.read(FILE_NAME), path.parent if path.name == MODEL_FILE else None
        )
