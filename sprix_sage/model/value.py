"""The base of every value: checked when built, and convertible to and from strict JSON."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, MISSING, Field, InitVar, fields, make_dataclass
from enum import Enum
from functools import cache
from inspect import get_annotations
from operator import attrgetter
from types import NoneType
from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_origin

from . import checks
from .checks import Check, T, refuse
from .errors import InputError

Json = dict[str, Any]  # a JSON object
V = TypeVar("V", bound="Value")

# 64 bits: short enough for a log line, and two values will not collide.
_DIGEST_LENGTH = 16

_PLAIN = frozenset({str, int, bool, NoneType})
_set_field = object.__setattr__


class Value:
    """Subclasses are frozen, slotted dataclasses. Each field's type says how it is checked."""

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]
    _checks: ClassVar[Mapping[str, Check[Any]]]
    _named_by: ClassVar[str] = ""  # the field that tells a reader which value was at fault
    _label: ClassVar[str] = ""  # what the reader calls it, if not by its own name
    _optional: ClassVar[tuple[str, ...]] = ()  # fields that are written only when they are set

    def __init_subclass__(cls) -> None:
        if Value in cls.__bases__:  # the fields of a caller's own subclass are not ours to check
            kinds = get_annotations(cls).items()
            stored = [(n, k) for n, k in kinds if k is not KW_ONLY and not isinstance(k, InitVar)]
            cls._checks = {name: check_of(kind) for name, kind in stored}

    def __post_init__(self) -> None:
        try:
            for name, check in self._checks.items():
                given = getattr(self, name)
                if (checked := check(given, name)) is not given:
                    _set_field(self, name, checked)
            self._reconcile()
        except InputError as error:
            which = getattr(self, self._named_by, None)
            label = f" {which!r}" if which and isinstance(which, str) else ""
            raise InputError(f"{self._label or type(self).__name__}{label}: {error}") from None

    def _reconcile(self) -> None:
        """Check the fields against each other, and fill in those that follow from others."""

    def to_dict(self) -> dict[str, Any]:
        """This value as strict JSON data: no limit is None, and sets are sorted lists."""
        # Most fields are plain, and sparing them the call saves a fifth of the time.
        data = {
            name: item if type(item := getattr(self, name)) in _PLAIN else to_json(item)
            for name in self._checks
        }
        for name in self._optional:
            if data[name] is None or data[name] == {}:
                del data[name]
        return data

    @classmethod
    def from_dict(cls: type[V], data: Mapping[str, Any]) -> V:
        """The value that `to_dict` described. A field with a default may be left out."""
        if not isinstance(data, (dict, Mapping)):  # a dict is told apart much sooner
            refuse(cls.__name__, "a mapping", data)
        for name in data:
            if name not in cls.__dataclass_fields__:
                raise InputError(f"{cls.__name__} has no field {name!r}")
        for name in _required(cls):  # type: ignore[arg-type]
            if name not in data:
                raise InputError(f"{cls.__name__} lacks the field {name!r}")
        return cls(**data)


@cache
def _required(kind: type[Value]) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind) if _lacks_default(field))


def _lacks_default(field: Field[Any]) -> bool:
    return field.default is field.default_factory is MISSING


def unchecked(kind: type[V], **values: object) -> V:
    """Build a value from fields that the library made itself, and that are all immutable."""
    return builder(kind)(**values)


@cache
def _thawed(kind: type[Value]) -> Any:
    """Frozen fields are slow to set, so this subclass turns into its base only once it is built."""

    def freeze(built: Value) -> None:
        built.__class__ = kind

    methods: dict[str, Any] = {"__post_init__": freeze}
    plain: Any = make_dataclass(kind.__name__, kind._checks, namespace=methods, eq=False)
    plain.__init__.__defaults__ = _last_defaults(kind)
    methods |= {"__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
    return type(kind.__name__, (kind,), {"__slots__": (), "__init__": plain.__init__, **methods})


# For hot code, `builder(kind)(...)` is `unchecked` without passing every field twice.
builder: Callable[[type[V]], Callable[..., V]] = _thawed  # type: ignore[assignment]


def _last_defaults(kind: type[Value]) -> tuple[Any, ...]:
    """As their checks leave them, of the fields after the last that has none."""
    defaults: list[Any] = []
    for field in fields(kind):
        if _lacks_default(field):
            defaults.clear()
        elif field.name in kind._checks:
            default = field.default if field.default_factory is MISSING else field.default_factory()
            defaults.append(kind._checks[field.name](default, field.name))
    return tuple(defaults)


# Builds a named tuple from a plain one, in a third of the time. It is for the hottest loops.
quickly: Callable[[type[T], tuple[Any, ...]], T] = tuple.__new__  # type: ignore[assignment]


def amended(value: V, **changes: object) -> V:
    """Like `dataclasses.replace`, with no checks."""
    build, read, places = _layout(type(value))  # type: ignore[arg-type]
    values = [*read(value)]
    for name, changed in changes.items():
        values[places[name]] = changed
    built: V = build(*values)
    return built


@cache
def _layout(kind: Any) -> tuple[Any, Any, dict[str, int]]:
    places = {name: place for place, name in enumerate(kind._checks)}
    return _thawed(kind), attrgetter(*places), places


def nested(kind: type[V]) -> Check[V]:
    """A check for a value of this kind, given as itself or as its `to_dict()`."""

    def check(value: Any, field: str) -> V:
        if isinstance(value, kind):
            return value
        if isinstance(value, (dict, Mapping)):
            return kind.from_dict(value)
        refuse(field, f"of type {kind.__name__}", value)

    return check


def check_of(kind: Any) -> Check[Any]:
    """The check that a field's type stands for. `fields.py` has the types that carry their own."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        check: Check[Any] = arguments[-1]
        return check
    if origin is Mapping:
        return checks.mapping(check_of(arguments[1]))
    if origin is tuple:
        return checks.each(check_of(arguments[0]))
    if NoneType in arguments:
        return checks.optional(check_of(arguments[0]))
    if issubclass(kind, Value):
        return nested(kind)
    if issubclass(kind, Enum):
        return checks.one_of(kind)
    if issubclass(kind, tuple):
        return _named_tuple(kind)
    return checks.flag if kind is bool else {str: checks.text}[kind]


def _named_tuple(kind: Any) -> Check[Any]:
    """The library's hot values are named tuples, which are checked only when read back."""
    each = {name: check_of(field) for name, field in get_annotations(kind).items()}
    required = each.keys() - kind._field_defaults.keys()

    def check(value: Any, field: str) -> Any:
        if isinstance(value, kind):
            return value
        if not (isinstance(value, (dict, Mapping)) and required <= value.keys() <= each.keys()):
            refuse(field, f"a mapping of {', '.join(each)}", value)
        return kind(**{name: each[name](item, f"{field}.{name}") for name, item in value.items()})

    return check


def digest(value: Value) -> str:
    return fingerprint(json.dumps(value.to_dict(), sort_keys=True))


def fingerprint(ascii_text: str) -> str:
    return hashlib.sha256(ascii_text.encode()).hexdigest()[:_DIGEST_LENGTH]


def to_json(value: Any) -> Any:
    if isinstance(value, float):
        return None if value == math.inf else value
    if type(value) in _PLAIN:  # with floats, nearly all that there is
        return value
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        if (defaults := getattr(value, "_field_defaults", None)) is None:
            return [to_json(item) for item in value]
        # Named tuples are the most numerous values, so a field at its default is left out.
        items = zip(value._fields, value)  # type: ignore[union-attr]
        return {name: to_json(item) for name, item in items if item != defaults.get(name, MISSING)}
    if isinstance(value, Value):
        return value.to_dict()
    if isinstance(value, Enum):
        return value.value
    return sorted(value) if isinstance(value, frozenset) else value
