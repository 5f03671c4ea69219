"""Saying what stored JSON must look like, so that nothing later meets a surprise in it."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Check: TypeAlias = Callable[[Any], bool]
Fields: TypeAlias = Mapping[str, Check]
"""A check for each key. It is given None where the key is absent, and other keys are ignored."""


def whole(least: int = 0, most: int = (1 << 63) - 1) -> Check:
    return lambda value: type(value) is int and least <= value <= most


def number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 1 << 63)


def finite(value: Any) -> bool:
    return number(value) and math.isfinite(value)


def text(value: Any) -> bool:
    """JSON can spell half of a surrogate pair, which neither UTF-8 nor Arrow can hold."""
    return type(value) is str and (
        value.isascii() or value.encode(errors="replace").decode() == value
    )


def mapping(value: Any) -> bool:
    return type(value) is dict


def one_of(*values: str) -> Check:
    return values.__contains__


def optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def list_of(check: Check, least: int = 0, most: float = math.inf) -> Check:
    return lambda items: (
        type(items) is list and least <= len(items) <= most and all(map(check, items))
    )


def dict_of(check: Check, keys: Check = text, most: float = math.inf) -> Check:
    return lambda items: (
        type(items) is dict
        and len(items) <= most
        and all(map(keys, items))
        and all(map(check, items.values()))
    )


def having(fields: Fields) -> Check:
    return lambda value: type(value) is dict and first_wrong(value, fields) is None


def first_wrong(document: dict[str, Any], fields: Fields) -> str | None:
    for name, check in fields.items():
        if not check(document.get(name)):
            return name
    return None
