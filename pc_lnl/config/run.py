"""All the settings of a training run, from named options and the defaults."""

import dataclasses
import os
from collections.abc import Collection, Mapping
from typing import Any, Self

from pc_lnl.config.fields import check_names, fields_of, refuse_foreign
from pc_lnl.config.labelling import Labelling
from pc_lnl.config.networks import NETWORKS, Fast, Network, network_settings
from pc_lnl.config.preparation import Preparation, ScenePreparation
from pc_lnl.config.recipe import PAPER_RECIPE, Recipe, SceneRecipe
from tfrecords_tools.errors import InputError

PREPARATIONS = {group.task: group for group in (Preparation, ScenePreparation)}
RECIPES = {"classification": Recipe, "segmentation": SceneRecipe}
GROUPS = (*NETWORKS.values(), *PREPARATIONS.values(), *RECIPES.values(), Labelling)

FINE_TUNING_SLOWDOWN = 4
"""Divides the default learning rate of a run that starts from `init`."""


@dataclasses.dataclass(frozen=True)
class Config:
    """A run's settings.

    Attributes:
        given: the names of those that its user chose. The others are defaults.
        kept: the names of the defaults that come from an earlier start of the run, or from `init`.
    """

    network: Network
    preparation: Preparation
    recipe: Recipe
    given: Collection[str] = dataclasses.field(default=(), compare=False, repr=False)
    kept: Collection[str] = dataclasses.field(default=(), compare=False, repr=False)
    labelling: Labelling = dataclasses.field(default=Labelling(), compare=False, repr=False)

    @classmethod
    def from_options(cls, given: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> Self:
        """Lays named values over `defaults`, and those over today's for the chosen network."""
        check_names(given, *GROUPS)
        given = {k: os.fspath(x) if isinstance(x, os.PathLike) else x for k, x in given.items()}
        labelling = Labelling.among(given)
        model = _model({**defaults, **given}, labelling.task)
        task = NETWORKS[model].task
        own = fields_of(NETWORKS[model], PREPARATIONS[task], RECIPES[task])
        options = {**{k: x for k, x in defaults.items() if k in own}, **given, "model": model}
        network = network_settings(options)
        preparation, recipe = PREPARATIONS[task].among(options), _recipe(network, options)
        refuse_foreign(options, preparation, task, *PREPARATIONS.values())
        refuse_foreign(options, recipe, task, *RECIPES.values())
        return cls(network, preparation, recipe, tuple(given), tuple(defaults), labelling)

    @property
    def task(self) -> str:
        """`"classification"` or `"segmentation"`."""
        return self.network.task

    def options(self) -> dict[str, Any]:
        """What `from_options` takes."""
        return vars(self.network) | vars(self.preparation) | vars(self.recipe)


def _model(options: Mapping[str, Any], task: str | None) -> str:
    """The chosen network, or the task's default one."""
    model = Network.among(options).model
    if task in (None, NETWORKS[model].task):
        return model
    suited = [name for name, network in NETWORKS.items() if network.task == task]
    if "model" in options:
        raise InputError(f"{model} is no network for {task}; there is {', '.join(suited)}")
    return suited[0]


def _recipe(network: Network, options: Mapping[str, Any]) -> Recipe:
    group = RECIPES[network.task]
    follows_the_paper = group is Recipe and not isinstance(network, Fast)
    usual = vars(PAPER_RECIPE if follows_the_paper else group())
    # A rate and a decay that suit one kind of optimizer ruin the other.
    suited = PAPER_RECIPE if group.among({**usual, **options}).optimizer == "sgd" else group()
    rate = suited.learning_rate / (FINE_TUNING_SLOWDOWN if options.get("init") else 1)
    return group.among(
        {**usual, "learning_rate": rate, "weight_decay": suited.weight_decay, **options}
    )
