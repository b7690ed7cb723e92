"""Lets an export trace a function in another form, which gives the same results.

Some small functions here are written for what TensorFlow and XLA can do, and do quickly.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

type Substitutes = Mapping[Callable[..., Any], Callable[..., Any]]

_ACTIVE = contextvars.ContextVar[Substitutes]("substitutes", default=MappingProxyType({}))


def substitutable[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Marks a function that `substituted` can replace."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return _ACTIVE.get().get(call, function)(*args, **kwargs)

    return call


@contextlib.contextmanager
def substituted(substitutes: Substitutes) -> Iterator[None]:
    """In this scope and thread, a call of a key calls its value."""
    token = _ACTIVE.set(substitutes)
    try:
        yield
    finally:
        _ACTIVE.reset(token)
