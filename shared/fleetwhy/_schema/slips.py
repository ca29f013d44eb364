"""Unknown keys are legal on the wire, since a later release may have added them. One that looks misspelt is named."""

from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import islice
from typing import Any, get_args

from fleetwhy._schema.base import Model
from fleetwhy._schema.text import is_slip

_MOST_KEYS, _MOST_WARNINGS, _LONGEST_KEY = 200, 5, 40


def slips_in(models: Iterable[Model]) -> tuple[str, ...]:
    """A warning for each, however deep it is."""
    unknown: list[tuple[str, str, type[Model]]] = []
    for model in models:
        unknown += _unknown_keys(model, "")
    if not unknown:
        return ()
    warnings = [
        f"`{path}{key}` is not a known key and was ignored; did you mean `{meant}`?"
        for path, key, kind in islice(dict.fromkeys(unknown), _MOST_KEYS)
        if (meant := _meant(kind, key))
    ]
    return tuple(warnings[:_MOST_WARNINGS])


def _unknown_keys(model: Model, path: str) -> list[tuple[str, str, type[Model]]]:
    """Every job passes through here, so it looks only at the fields that hold models."""
    extra = model.__pydantic_extra__
    found = [(path, key, type(model)) for key in extra if len(key) <= _LONGEST_KEY] if extra else []
    values = model.__dict__
    for name in _nested(type(model)):
        if value := values[name]:
            for inner in value if type(value) is tuple else [value]:
                found += _unknown_keys(inner, f"{path}{name}.")
    return found


@cache
def _nested(kind: type[Model]) -> list[str]:
    return sorted(name for name, field in kind.model_fields.items() if _holds_a_model(field.annotation))


def _holds_a_model(annotation: Any) -> bool:
    is_model = isinstance(annotation, type) and issubclass(annotation, Model)
    return is_model or any(map(_holds_a_model, get_args(annotation)))


@lru_cache(maxsize=1024)
def _meant(kind: type[Model], key: str) -> str | None:
    known = sorted({*kind.model_fields, *getattr(kind, "unapplied_keys", ())})
    return next((each for each in known if each != key and is_slip(key, each)), None)
