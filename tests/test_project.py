"""What holds for the project as a whole: its examples run, and its imports point one way."""

import ast
import doctest
import graphlib
import inspect
import re
import typing

import keras
import keras_tuner
import pytest

import pc_lnl
import tfrecords_tools
from tests.helpers import ROOT

# A package may import only itself and those before it.
LAYERS = {
    "tfrecords_tools": """errors conventions files progress cloud classes scene readers writers
        cutting sources records datasets conversion inspection""".split(),
    "pc_lnl": """types config distribute ops layers models preparation tasks storage inference
        serving exporters evaluation training tuning report cli __main__""".split(),
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in LAYERS
    for path in (ROOT / package).rglob("*.py")
}


def imports(source):
    """The modules that some source imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


GRAPH = {name: set(imports(path.read_text("utf-8"))) for name, path in MODULES.items()}


def test_imports_inside_functions_are_seen():
    source = "def f():\n    if x:\n        from pc_lnl import cli\n        import a.b"
    assert set(imports(source)) == {"pc_lnl.cli", "a.b"}


def test_imports_point_one_way():
    order = [f"{package}.{name}" for package, names in LAYERS.items() for name in names]

    def level(module):
        # A package's own namespace reaches all of it, so only its last two parts may use it.
        if module in LAYERS:
            return order.index(f"{module}.{LAYERS[module][-2]}")
        return order.index(".".join(module.split(".")[:2]))

    for module in GRAPH.keys() - LAYERS.keys():
        for imported in GRAPH[module] & MODULES.keys():
            assert level(imported) <= level(module), f"{module} imports {imported}"
    graphlib.TopologicalSorter(GRAPH).prepare()  # raises on a cycle within a package


def test_the_networks_import_no_tensorflow():
    for module, imported in GRAPH.items():
        if module.startswith(("pc_lnl.ops", "pc_lnl.layers", "pc_lnl.models")):
            assert not any(name.startswith("tensorflow") for name in imported), module


@pytest.mark.parametrize("package", [pc_lnl, tfrecords_tools])
def test_dir_lists_the_public_names_and_each_is_documented(package):
    assert dir(package) == package.__all__ and "InputError" in dir(package)
    assert all(getattr(package, name).__doc__ for name in dir(package))


@pytest.mark.parametrize(
    ("package", "name"),
    [(pc_lnl, name) for name in dir(pc_lnl) if name not in ("InputError", "layers")]
    + [(tfrecords_tools, name) for name in dir(tfrecords_tools) if name.islower()],
)
def test_a_public_function_has_an_example_that_fits_its_arguments(package, name):
    public = getattr(package, name)
    (example,) = doctest.DocTestParser().get_examples(public.__doc__)
    calls = (node for node in ast.walk(ast.parse(example.source)) if isinstance(node, ast.Call))
    call = next(x for x in calls if ast.unparse(x.func) == f"{package.__name__}.{name}")
    signature = inspect.signature(public)
    bound = signature.bind(*call.args, **{word.arg: word.value for word in call.keywords})
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            (keywords,) = typing.get_args(parameter.annotation)
            assert bound.arguments.get(parameter.name, {}).keys() <= keywords.__optional_keys__


@pytest.mark.parametrize(
    ("owner", "name", "parameters"),
    [
        (keras.Sequential, "_maybe_symbolic_build", "iterator data_batch"),
        (keras_tuner.oracles.HyperbandOracle, "_get_size", "bracket_num round_num"),
        (keras_tuner.oracles.HyperbandOracle, "_get_num_brackets", ""),
        (keras_tuner.oracles.HyperbandOracle, "_random_values", ""),
    ],
)
def test_the_private_methods_that_we_override_are_still_there(owner, name, parameters):
    """If this fails, the library has changed: adapt the override before raising its bound."""
    assert list(inspect.signature(getattr(owner, name)).parameters)[1:] == parameters.split()
    callers = "".join(
        inspect.getsource(x) for x in owner.__mro__ if x.__module__.startswith("keras")
    )
    assert f"self.{name}(" in callers


def test_an_oracle_still_has_the_private_limit_that_we_raise():
    assert "self._max_collisions" in inspect.getsource(keras_tuner.Oracle._random_values)


def examples(page):
    return "\n".join(
        re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    )


@pytest.mark.slow
def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(examples("README.md"), names)
    assert pc_lnl.evaluate("my_classifier", "shapes").oa > 0.7
    exec(examples("docs/python.md"), names)
    assert names["probabilities"].shape == (2, 6)
    assert names["edges"].shape == (None, None, 20, 6)


@pytest.mark.slow
def test_the_tuning_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples("docs/tuning.md"), names := {})
    values = names["tuner"].get_best_hyperparameters()[0].values
    assert values.keys() == {"k", "num_blocks", "width"}
    assert names["network"].get_layer("backbone").get_layer("graphs").k == values["k"]


@pytest.mark.slow
def test_the_scene_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples("docs/scenes.md"), names := {})
    assert names["probabilities"].shape[1] == 4
    assert pc_lnl.evaluate("my_segmenter", "town.laz", split="all").oa > 0.8
