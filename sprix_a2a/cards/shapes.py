"""What cards and responses have in common as JSON."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from sprix_sage import InputError


@cache
def spellings(key: str) -> tuple[str, ...]:
    """The protocol's camelCase key, and the snake_case one that the SDKs can dump instead."""
    snake_case = re.sub("([A-Z])", r"_\1", key).lower()
    return (key,) if snake_case == key else (key, snake_case)


def member(fields: Mapping[str, Any], key: str) -> Any:
    """The value under either spelling. One that is not set may be written as null, or left out."""
    return next((fields[name] for name in spellings(key) if fields.get(name) is not None), None)


def is_list(value: object) -> bool:
    return isinstance(value, (list, tuple))


def json_object(value: Any, field: str) -> Mapping[str, Any]:
    if isinstance(value, Mapping):
        return value
    raise InputError(f"{field} must be a JSON object, got {type(value).__name__}")
