"""The settings as typed keyword arguments. Their defaults and limits stand in the dataclasses."""

from collections.abc import Sequence
from typing import TypedDict

from tfrecords_tools.files import PathLike


class _Switches(TypedDict, total=False):
    centres: int
    pose: str | None
    local: bool
    non_local: bool
    interaction: bool
    residual: bool
    fusion: bool
    per_point_fusion: bool
    drop_path: float


class NetworkKeywords(_Switches, total=False):
    k: int
    num_blocks: int
    width: float


class DataKeywords(TypedDict, total=False):
    up: str
    columns: str | None
    num_points: int
    attributes: Sequence[str]
    real_size: bool
    cell_size: float | None
    task: str | None
    classes: PathLike | None
    labels: str | None


class _RunKeywords(DataKeywords, total=False):
    epochs: int | None
    batch_size: int
    optimizer: str
    final_rate_share: float
    warmup_share: float
    weight_decay: float
    label_smoothing: float
    stretch: float
    shift: float
    jitter: float
    shear: float
    scan_flaws: float
    sparse_scans: float
    mix: float
    relief: float
    paste: float
    hide_tops: float
    thinning: float
    mirror: bool
    turn: float
    orientation: str
    balance: bool | None
    train_on_all: bool
    freeze: bool
    validation_share: float
    init: PathLike | None
    teacher: PathLike | None
    mixed_precision: bool | None
    seed: int


class TrainKeywords(NetworkKeywords, _RunKeywords, total=False):
    model: str
    learning_rate: float


class SpaceKeywords(_Switches, _RunKeywords, total=False):
    k: int | Sequence[int]
    num_blocks: int | Sequence[int]
    width: float | Sequence[float]
    learning_rate: float | Sequence[float]


class TuneKeywords(SpaceKeywords, total=False):
    model: str
    method: str
    trials: int | None
