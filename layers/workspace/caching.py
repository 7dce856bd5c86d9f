"""Keep a computed value in a context's `scratch` or `memo`."""

from collections.abc import Callable
from typing import Any, TypeVar

_Value = TypeVar("_Value")


def cached(store: dict[str, Any], key: str, compute: Callable[[], _Value]) -> _Value:
    """Return `store[key]`, which is computed first if it is missing."""
    if key not in store:
        store[key] = compute()
    value: _Value = store[key]
    return value
