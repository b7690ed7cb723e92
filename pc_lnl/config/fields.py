"""Frozen dataclasses whose fields describe and check themselves."""

import dataclasses
import difflib
import math
import numbers
import typing
from collections.abc import Collection, Mapping
from typing import Any, Self

from tfrecords_tools.errors import InputError

_KINDS: dict[type, tuple[type, str]] = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    bool: (bool, "true or false"),
    str: (str, "text"),
}


def setting[T](
    default: T,
    help: str,
    *,
    within: tuple[float, float] | None = None,
    choices: Collection[str] = (),
) -> T:
    """A field with its help text and its limits, both inclusive."""
    metadata = {"help": help, "within": within, "choices": tuple(choices)}
    return dataclasses.field(default=default, metadata=metadata)


def redefault[T](group: type["Settings"], name: str, default: T) -> T:
    """An inherited field with another default."""
    return dataclasses.field(default=default, metadata=fields_of(group)[name].metadata)


def value_type(field: dataclasses.Field[Any]) -> Any:
    """`int` for a field of type `int`, `int | None` or `tuple[int, ...]`."""
    return (typing.get_args(field.type) or [field.type])[0]


def is_list(field: dataclasses.Field[Any]) -> bool:
    """Whether a field holds several of its choices."""
    return typing.get_origin(field.type) is tuple


@dataclasses.dataclass(frozen=True)
class Settings:
    """Refuses, by name, a value of the wrong type or outside its limits."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if is_list(field):
                items = value if isinstance(value, list | tuple) else [value]
                chosen = {_checked(field, item) for item in items}
                value = tuple(choice for choice in field.metadata["choices"] if choice in chosen)
            elif value is not None or type(None) not in typing.get_args(field.type):
                value = _checked(field, value)
            object.__setattr__(self, field.name, value)

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Self:
        """Takes its own fields' values from `options`, and ignores the others."""
        return cls(**{name: options[name] for name in fields_of(cls) if name in options})


def fields_of(*groups: type[Settings]) -> dict[str, dataclasses.Field[Any]]:
    """The groups' fields by name. Of several with one name, the first counts."""
    fields: dict[str, dataclasses.Field[Any]] = {}
    for field in (field for group in groups for field in dataclasses.fields(group)):
        fields.setdefault(field.name, field)
    return fields


def refuse_foreign(options: Mapping[str, Any], own: Settings, owner: str, *groups: Any) -> None:
    """Refuses an option that changes a setting which `groups` have, but `own` has not."""
    for name, field in fields_of(*groups).items():
        if name not in vars(own) and options.get(name, field.default) != field.default:
            raise InputError(f"{owner} has no setting {name}")


def check_names(options: Mapping[str, Any], *groups: type[Settings]) -> None:
    """Refuses an option that none of the groups has."""
    known = fields_of(*groups)
    for name in options.keys() - known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
        raise InputError(f"there is no setting {name!r}; {hint}")


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    kind = value_type(field)
    accepted, description = _KINDS[kind]
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise InputError(f"{field.name} must be {description}, not {value!r}")
    value = kind(value)
    if choices := field.metadata["choices"]:
        if value.strip().lower() not in choices:
            raise InputError(f"{field.name} must be one of {', '.join(choices)}, not {value!r}")
        return value.strip().lower()
    if field.metadata["within"]:
        low, high = field.metadata["within"]
        if not (math.isfinite(value) and low <= value <= high):
            raise InputError(f"{field.name} must be from {low:,} to {high:,}, not {value!r}")
    return value
