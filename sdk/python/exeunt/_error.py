"""The base of all errors."""

from __future__ import annotations

from typing import Any

from .types import ErrorCode, ErrorFacts


class Error(Exception):
    """A call has failed. `exeunt.errors` has a subclass for each code."""

    code: ErrorCode
    facts: ErrorFacts

    def __init__(self, json: dict[str, Any]) -> None:
        super().__init__(json)
        self.facts = ErrorFacts(json)
        self.code = self.facts.code

    def __str__(self) -> str:
        return self.facts.message

    @staticmethod
    def of(json: dict[str, Any]) -> Error:
        """A newer server may have a code that has no class here."""
        classes = (it for it in Error.__subclasses__() if getattr(it, "code", None) == json["code"])
        return next(classes, Error)(json)
