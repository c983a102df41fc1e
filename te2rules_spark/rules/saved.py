"""`rules.json`: a rule book, whole, in a versioned form that every later release can open."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import (
    CountedRule,
    Counts,
    Fidelity,
    ModelId,
    Refresh,
    RuleBook,
    Stage,
)
from te2rules_spark.rules.column import Column, Columns
from te2rules_spark.rules.rule import Categories, Condition, Missing, Range, Rule
from te2rules_spark.rules.text import rule_text

FORMAT = "te2rules_spark.rules"
VERSION = 1

_CONDITIONS: dict[str, Any] = {"range": Range, "categories": Categories, "missing": Missing}
_TESTS = {kind: test for test, kind in _CONDITIONS.items()}
_RECORDS: dict[str, Callable[..., Any]] = {
    "model": ModelId,
    "evaluated_with": ModelId,
    "fidelity": Fidelity,
    "mined_fidelity": Fidelity,
    "holdout": Fidelity,
    "refresh": Refresh,
}


def to_json(book: RuleBook) -> str:
    """A line per field, and per rule, so that two files can be compared."""
    fields = {
        "format": FORMAT,
        "version": VERSION,
        **{name: getattr(book, name) for name in (*_RECORDS, "stages", "limits", "notes")},
        "settings": dict(book.settings),
        **({"overrides": dict(book.overrides)} if book.overrides else {}),
        "seconds": dict(book.seconds),
        "columns": list(book.columns.values()),
    }
    lines = [f"{_dump(name)}: {_dump(value)}," for name, value in fields.items()]
    rules = ",\n".join(_dump(_rule_record(counted, book.columns)) for counted in book.rules)
    return "\n".join(["{", *lines, '"rules": [', rules, "]}", ""])


def from_json(text: str | bytes, source: str = "The text") -> RuleBook:
    try:
        saved = json.loads(text)
        if saved["format"] != FORMAT:
            raise KeyError("format")
        if saved["version"] > VERSION:
            raise InputError(
                f"{source} has format version {saved['version']}, and this release reads up to "
                f"{VERSION}. Upgrade te2rules_spark."
            )
        return _book(saved, source)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{source} is not a whole rules.json ({type(error).__name__}: {error}). "
            "Pass a file that RuleList.save or a command wrote."
        ) from None


def _dump(value: Any) -> str:
    return json.dumps(value, default=vars, ensure_ascii=False)


def _rule_record(counted: CountedRule, columns: Columns) -> dict[str, Any]:
    rule = counted.rule
    return {
        "id": rule.id,
        "text": rule_text(rule, columns),
        "conditions": [{"test": _TESTS[type(c)], **vars(c)} for c in rule.conditions],
        "counts": counted.counts,
        "mined": counted.mined,
        "telling": counted.telling,
        "confirmed": counted.confirmed,
    }


def _book(saved: dict[str, Any], source: str) -> RuleBook:
    records = {name: saved[name] and _built(kind, saved[name]) for name, kind in _RECORDS.items()}
    return RuleBook(
        rules=tuple(_counted_rule(record, source) for record in saved["rules"]),
        columns={column["name"]: _built(Column, column) for column in saved["columns"]},
        settings=saved["settings"],
        stages=tuple(Stage(**stage) for stage in saved["stages"]),
        limits=tuple(saved["limits"]),
        notes=tuple(saved["notes"]),
        seconds=saved["seconds"],
        overrides=saved.get("overrides", {}),
        **records,
    )


def _counted_rule(record: dict[str, Any], source: str) -> CountedRule:
    rule = Rule(tuple(_condition(**condition) for condition in record["conditions"]))
    if rule.id != record["id"]:
        raise InputError(
            f"In {source}, rule {record['id']} was edited, so its counts no longer hold. "
            "Restore the file, or mine again."
        )
    counts, mined = Counts(**record["counts"]), Counts(**record["mined"])
    return CountedRule(
        rule, counts, mined, tuple(record["telling"]), record.get("confirmed", False)
    )


def _condition(test: str, **fields: Any) -> Condition:
    return _built(_CONDITIONS[test], fields)


def _built(kind: Callable[..., Any], fields: dict[str, Any]) -> Any:
    return kind(**{name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()})
