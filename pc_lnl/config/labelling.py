"""The settings that say what is labelled, and where the labels are."""

import dataclasses

from pc_lnl.config.fields import Settings, setting


@dataclasses.dataclass(frozen=True)
class Labelling(Settings):
    """A run does not store these. Its network tells the task, and its data has the labels."""

    task: str | None = setting(
        None,
        "one label for each file (the default), or for each point",
        choices=("classification", "segmentation"),
    )
    classes: str | None = setting(
        None, "a TOML file that names and merges scenes' codes; by default the data's classes.toml"
    )
    labels: str | None = setting(
        None, "the field or column with scenes' codes; by default found by its name"
    )
