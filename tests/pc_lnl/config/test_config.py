import typing

import pytest

from pc_lnl import InputError
from pc_lnl.config import GROUPS, NETWORKS, PREPARATIONS, Config, Labelling, fields_of, keywords
from pc_lnl.config.toml import read_options
from pc_lnl.tuning.space import Search


def test_each_network_has_its_recipe_and_options_win():
    paper = Config.from_options({"model": "Paper", "batch_size": 24}).recipe
    assert (paper.optimizer, paper.learning_rate, paper.epochs, paper.batch_size) == (
        "sgd",
        0.1,
        500,
        24,
    )
    config = Config.from_options({"up": "+Y", "attributes": ["intensity", "normals"]})
    assert (config.preparation.up, config.preparation.attributes) == ("y", ("normals", "intensity"))
    assert Config.from_options(config.options()) == config


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 3}, "did you mean epochs"),
        ({"epochs": 0}, "epochs must be from 1"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"k": True}, "k must be a whole number"),
        ({"learning_rate": float("nan")}, "learning_rate must be from"),
        ({"balance": "no"}, "balance must be true or false"),
        ({"attributes": ["heat"]}, "one of normals, colour, intensity"),
        ({"up": "north"}, "up must be one of"),
    ],
)
def test_mistakes_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        Config.from_options(options)


def test_toml(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text('\ufeffmodel = "paper"\n[recipe]\nBatch-Size = 4\n', encoding="utf-8")
    assert read_options(path) == {"model": "paper", "batch_size": 4}
    path.write_text("k = ")
    with pytest.raises(InputError, match="is not a readable TOML file"):
        read_options(path)


@pytest.mark.parametrize("model", ["fast", "paper"])
def test_the_default_rate_and_decay_follow_the_optimizer(model):
    def chosen(**options):
        recipe = Config.from_options({"model": model, **options}).recipe
        return recipe.learning_rate, recipe.weight_decay

    assert chosen(optimizer="SGD") == (0.1, 1e-4)
    assert chosen(optimizer="adamw") == (4e-3, 0.1)
    assert chosen(optimizer="sgd", learning_rate=0.5) == (0.5, 1e-4)


@pytest.mark.parametrize(
    ("typed", "groups", "positional"),
    [
        (keywords.NetworkKeywords, NETWORKS.values(), {"model"}),
        (keywords.DataKeywords, [*PREPARATIONS.values(), Labelling], set()),
        (keywords.TrainKeywords, GROUPS, set()),
        (keywords.SpaceKeywords, GROUPS, {"model"}),
        (keywords.TuneKeywords, [*GROUPS, Search], set()),
    ],
)
def test_the_typed_keywords_are_the_settings(typed, groups, positional):
    hints, fields = typing.get_type_hints(typed), fields_of(*groups)
    assert hints.keys() == fields.keys() - positional
    for name, hint in hints.items():
        own = fields[name].type
        members = [getattr(x, "__value__", x) for x in (hint, *typing.get_args(hint))]
        members += [inner for x in members for inner in typing.get_args(x)]
        assert (typing.get_args(own) or [own])[0] in members, name


def test_each_network_stores_only_its_own_settings():
    assert list(vars(Config.from_options({"model": "dgcnn"}).network)) == [
        "model",
        "k",
        "num_blocks",
        "width",
    ]
    assert "centres" not in Config.from_options({"model": "paper"}).options()
