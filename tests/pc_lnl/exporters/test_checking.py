import types

import numpy as np
import pytest

from pc_lnl import InputError
from pc_lnl.exporters import checking


def check(errors, monkeypatch):
    """An export that is off by so much, for each draw and kind of cloud."""
    model = types.SimpleNamespace(predict=lambda cloud: np.full((1, 2), 0.5))
    answers = [np.array([[0.5 + error, 0.5]]) for error in np.ravel(errors)]
    monkeypatch.setattr(checking, "_answers", lambda *_: answers)
    return checking.check("", None, model, [[None] * len(draw) for draw in errors])


def test_a_tie_in_some_draws_passes(monkeypatch):
    assert check([[3e-3, 0], [1e-6, 3e-3]], monkeypatch) is None


@pytest.mark.parametrize(
    "errors",
    [[[0, 2e-4]], [[3e-3, 0], [3e-3, 0]], [[0, 0], [0.2, 0]], [[0, 0], [0, np.nan]]],
    ids=["the only draw", "one kind always", "far off once", "NaN"],
)
def test_any_other_difference_fails(errors, monkeypatch):
    with pytest.raises(InputError, match="not published"):
        check(errors, monkeypatch)
