"""Every setting and its default. Flags, TOML keys and Python arguments share these names."""

from pc_lnl.config.fields import check_names, fields_of
from pc_lnl.config.labelling import Labelling
from pc_lnl.config.networks import (
    NETWORKS,
    Accurate,
    Fast,
    Network,
    Paper,
    Pyramid,
    TwoBranches,
    network_settings,
)
from pc_lnl.config.preparation import Preparation, ScenePreparation
from pc_lnl.config.recipe import PAPER_RECIPE, Recipe, SceneRecipe
from pc_lnl.config.run import GROUPS, PREPARATIONS, RECIPES, Config
from pc_lnl.config.scales import Scales
