"""JSON objects whose fields are attributes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from ._tables import MAPS, OPTIONAL

T_co = TypeVar("T_co", covariant=True)


class ListOf(Protocol[T_co]):
    """A list or a tuple. A string is not one, since its `__contains__` takes only strings."""

    def __iter__(self) -> Iterator[T_co]: ...
    def __contains__(self, item: object, /) -> bool: ...


class HasId(Protocol):
    @property
    def id(self) -> str | None: ...


Ref: TypeAlias = str | HasId
"""A name, an id, or an earlier result that has one."""


class Record:
    def __init__(self, json: Mapping[str, Any]) -> None:
        self._json = json

    def to_json(self) -> Mapping[str, Any]:
        """As `--json` prints it."""
        return self._json

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self._json == other._json

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._json!r})"

    # A type checker must not see this, or it would allow any attribute.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or (name not in self._json and name not in OPTIONAL):
                raise AttributeError(name)
            return self._json.get(name) if name in MAPS else from_json(self._json.get(name))


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(item) for item in value]
    return Record(value) if isinstance(value, dict) else value


def to_json(value: Any) -> Any:
    """For what `json` cannot write by itself."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(getattr(value, "id", None), str):
        return value.id
    raise TypeError(f"cannot send {value!r}")
