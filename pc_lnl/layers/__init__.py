"""Keras layers for point clouds. Importing this package registers them for `load_model`."""

from pc_lnl.layers.augmentation import (
    RandomJitter,
    RandomMirror,
    RandomRelief,
    RandomRotation,
    RandomShear,
    RandomShift,
    RandomStretch,
    RandomTurn,
)
from pc_lnl.layers.dropout import Dropout, DropPath
from pc_lnl.layers.edges import EdgeConv, EdgeFeature, EdgeMLP, PooledEdges
from pc_lnl.layers.eigen import EigenFeatureConv, EigenGraph
from pc_lnl.layers.fusion import AdaptiveFusion
from pc_lnl.layers.interaction import InteractionBlock, PooledInteractionBlock
from pc_lnl.layers.mixing import RandomMix
from pc_lnl.layers.mlp import MLP, MaxMLP
from pc_lnl.layers.neighbours import KNN, ApproximateKNN
from pc_lnl.layers.normalisation import BatchNorm
from pc_lnl.layers.patches import PatchDirections, PatchShape
from pc_lnl.layers.pose import PrincipalPose, StandardPose
from pc_lnl.layers.pyramid import CellPyramid
from pc_lnl.layers.resampling import CellPooling, CellUpsampling
from pc_lnl.layers.sampling import FarthestPoints, Gather, RadialOrder
from pc_lnl.layers.scan_flaws import RandomClutter, RandomOcclusion, RandomRangeNoise, RandomScan

__all__ = [
    "KNN",
    "MLP",
    "AdaptiveFusion",
    "ApproximateKNN",
    "BatchNorm",
    "CellPooling",
    "CellPyramid",
    "CellUpsampling",
    "DropPath",
    "Dropout",
    "EdgeConv",
    "EdgeFeature",
    "EdgeMLP",
    "EigenFeatureConv",
    "EigenGraph",
    "FarthestPoints",
    "Gather",
    "InteractionBlock",
    "MaxMLP",
    "PatchDirections",
    "PatchShape",
    "PooledEdges",
    "PooledInteractionBlock",
    "PrincipalPose",
    "RadialOrder",
    "RandomClutter",
    "RandomJitter",
    "RandomMirror",
    "RandomMix",
    "RandomOcclusion",
    "RandomRangeNoise",
    "RandomRelief",
    "RandomRotation",
    "RandomScan",
    "RandomShear",
    "RandomShift",
    "RandomStretch",
    "RandomTurn",
    "StandardPose",
]
