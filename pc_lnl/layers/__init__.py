"""Keras layers for point clouds. Importing this package registers them for `load_model`."""

from pc_lnl.layers.augmentation import RandomJitter, RandomShift, RandomStretch, RandomTurn
from pc_lnl.layers.edges import EdgeConv, EdgeFeature, EdgeMLP, PooledEdges
from pc_lnl.layers.eigen import EigenFeatureConv, EigenGraph, PatchShape
from pc_lnl.layers.fusion import AdaptiveFusion
from pc_lnl.layers.interaction import InteractionBlock, PooledInteractionBlock
from pc_lnl.layers.mlp import MLP
from pc_lnl.layers.neighbours import KNN
from pc_lnl.layers.sampling import FarthestPoints

__all__ = [
    "KNN",
    "MLP",
    "AdaptiveFusion",
    "EdgeConv",
    "EdgeFeature",
    "EdgeMLP",
    "EigenFeatureConv",
    "EigenGraph",
    "FarthestPoints",
    "InteractionBlock",
    "PatchShape",
    "PooledEdges",
    "PooledInteractionBlock",
    "RandomJitter",
    "RandomShift",
    "RandomStretch",
    "RandomTurn",
]
