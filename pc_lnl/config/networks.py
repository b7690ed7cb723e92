"""One settings class for each network."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from pc_lnl.config.fields import Settings, redefault, refuse_foreign, setting
from tfrecords_tools.errors import InputError


@dataclasses.dataclass(frozen=True)
class Network(Settings):
    """The settings that every network has, and all those of `dgcnn`."""

    task: ClassVar[str] = "classification"

    model: str = setting(
        "fast",
        "the network, which for segmentation is pyramid",
        choices=("fast", "accurate", "paper", "dgcnn", "pyramid"),
    )
    k: int = setting(20, "neighbours of each point", within=(1, 128))
    num_blocks: int = setting(4, "interaction blocks, or dgcnn's edge convolutions", within=(1, 32))
    width: float = setting(1.0, "multiplies every layer's channels", within=(0.01, 16))


@dataclasses.dataclass(frozen=True)
class TwoBranches(Network):
    """The switches of a network with a local and a non-local branch, whose levels are fused."""

    local: bool = setting(True, "use the local branch")
    non_local: bool = setting(True, "use the non-local branch")
    fusion: bool = setting(True, "fuse the levels by learned weights, not by concatenation")
    per_point_fusion: bool = setting(False, "let each point adjust the fusion weights")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.local or self.non_local):
            raise InputError("local and non_local cannot both be off")
        if self.per_point_fusion and not self.fusion:
            raise InputError("per_point_fusion needs fusion")


@dataclasses.dataclass(frozen=True)
class Paper(TwoBranches):
    interaction: bool = setting(True, "let the two branches cross (paper only)")
    residual: bool = setting(True, "add each branch to the next block's (paper only)")


@dataclasses.dataclass(frozen=True)
class Fast(TwoBranches):
    centres: int = setting(
        128, "points kept after the first layer (fast, accurate)", within=(8, 4096)
    )
    pose: str | None = setting(
        None,
        "how fast and accurate rotate a cloud: standard ignores its heading, squared keeps the "
        "nearest quarter turn, principal ignores which way is up; by default standard, or given "
        "for a large, aligned set, or principal for any orientation",
        choices=("standard", "squared", "principal", "given"),
    )


@dataclasses.dataclass(frozen=True)
class Accurate(Fast):
    k: int = redefault(Fast, "k", 16)
    num_blocks: int = redefault(Fast, "num_blocks", 6)
    centres: int = redefault(Fast, "centres", 256)
    non_local: bool = redefault(Fast, "non_local", False)
    fusion: bool = redefault(Fast, "fusion", False)
    drop_path: float = setting(
        0.1, "how often training skips the last block (accurate only)", within=(0, 0.9)
    )


@dataclasses.dataclass(frozen=True)
class Pyramid(Network):
    task = "segmentation"

    k: int = redefault(Network, "k", 10)
    num_blocks: int = redefault(Network, "num_blocks", 2)


NETWORKS: dict[str, type[Network]] = {
    "fast": Fast,
    "accurate": Accurate,
    "paper": Paper,
    "dgcnn": Network,
    "pyramid": Pyramid,
}


def network_settings(options: Mapping[str, Any]) -> Network:
    """The settings of the network that `options` names. Another network's may not be changed."""
    network = NETWORKS[Network.among(options).model].among(options)
    refuse_foreign(options, network, network.model, *NETWORKS.values())
    return network
