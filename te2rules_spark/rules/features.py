"""What the user says of each column in `features`: its label, format, and how it may change."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from te2rules_spark.number_format import NumberFormat


@dataclass(frozen=True)
class Names:
    """The setting `features`, as saved."""

    features: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Names:
        return cls(settings.get("features") or {})

    def label(self, name: str) -> str:
        return self._said(name, "label") or name

    def code(self, name: str) -> str | None:
        return self._said(name, "code")

    def format(self, name: str) -> NumberFormat | None:
        text = self._said(name, "format")
        return NumberFormat.parse(text) if text else None

    def is_fixed(self, name: str) -> bool:
        return bool(self._said(name, "fixed"))

    def is_cited(self, name: str) -> bool:
        """Whether a rule may name the column."""
        return self._said(name, "cite") is not False

    def direction(self, name: str) -> str | None:
        return self._said(name, "direction")

    def _said(self, name: str, key: str) -> Any:
        return self.features.get(name, {}).get(key)


RAW_NAMES = Names()
