"""`rules.json`: a rule book, whole, in a versioned form that every later release can open."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import (
    ModelId,
    Refresh,
    RuleBook,
    Scale,
    Stage,
    Use,
)
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.comparison import Comparison
from te2rules_spark.rules.consistency import flaws
from te2rules_spark.rules.counts import UNCOUNTED, CountedRule, Counts, Fidelity
from te2rules_spark.rules.flags import Budget, Contributions
from te2rules_spark.rules.profile import Usual
from te2rules_spark.rules.rule import Categories, Category, Missing, Range, Rule
from te2rules_spark.rules.segments import Breakdown
from te2rules_spark.rules.text import rule_text

FORMAT = "te2rules_spark.rules"
VERSION = 1

_CONDITIONS: dict[str, Any] = {"range": Range, "categories": Categories, "missing": Missing}
_TESTS = {kind: test for test, kind in _CONDITIONS.items()}
_RECORDS: dict[str, Any] = {
    "model": ModelId,
    "evaluated_with": ModelId | None,
    "holdout": Fidelity | None,
    "refresh": Refresh | None,
    "stages": tuple[Stage, ...],
    "limits": tuple[str, ...],
    "notes": tuple[str, ...],
}
_TOTALS = ("fidelity", "mined_fidelity")
# These are saved only where they differ from a book's default, and older files lack them.
_OPTIONAL_RECORDS: dict[str, Any] = {
    "comparison": Comparison,
    "is_edited": bool,
    "budget": Budget,
    "mined_budget": Budget,
    "alarm": str,
    "breakdown": Breakdown,
    "contributions": Contributions,
}
_RESTORE = "Its counts no longer hold. Restore the file, or mine again."
_adapter = cache(TypeAdapter)


def to_json(book: RuleBook, *, masked: bool = False) -> str:
    """A line per field, and per rule, so that two files can be compared.

    `masked` leaves out rare values. The file then opens only if its rules name none.
    """
    rare = {name: sorted(values, key=repr) for name, values in book.rare.items()}
    settings, overrides = (
        without_rare_values(each, book) if masked else dict(each)
        for each in (book.settings, book.overrides)
    )
    optional = {"overrides": overrides, "rare": not masked and rare}
    optional |= {name: getattr(book, name) for name in _OPTIONAL_RECORDS}
    fields = {
        "format": FORMAT,
        "version": VERSION,
        **{name: getattr(book, name) for name in _RECORDS},
        **{name: _figures_record(getattr(book, name)) for name in _TOTALS},
        "settings": settings,
        **({name: value for name, value in optional.items() if value}),
        "seconds": dict(book.seconds),
        "columns": list(book.columns.values()),
        "scale": book.scale,
        **({} if book.list_used is None else {"list_used": dict(book.list_used)}),
        **({"profile": dict(book.profile)} if book.profile else {}),
    }
    lines = [f"{_dump(name)}: {_dump(value)}," for name, value in fields.items()]
    rules = ",\n".join(_dump(_rule_record(counted, book, masked)) for counted in book.rules)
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
        book = _book(saved, source)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{source} is not a whole rules.json ({_cause(error)}). "
            "Pass a file that RuleList.save or a command wrote."
        ) from None
    if flaw := next(flaws(book), None):
        raise InputError(f"{source} was edited: {flaw}. {_RESTORE}")
    return book


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}"
    mistake = error.errors()[0]
    where = " ".join(map(str, mistake["loc"][:1])) or "a value"
    return f"{where} is {reprlib.repr(mistake['input'])}. {mistake['msg']}"


def without_rare_values(settings: Mapping[str, Any], book: RuleBook) -> dict[str, Any]:
    """Settings to share. `categories` is in code order, so a column goes whole or not at all."""
    if not settings.get("categories"):
        return dict(settings)
    common = {name: c for name, c in settings["categories"].items() if name not in book.rare}
    return {**settings, "categories": common or None}


def _dump(value: Any) -> str:
    return json.dumps(value, default=vars, ensure_ascii=False)


def _rule_record(counted: CountedRule, book: RuleBook, masked: bool) -> dict[str, Any]:
    rule, rare = counted.rule, book.rare if masked else {}
    conditions = [{"test": _TESTS[type(c)], **vars(c)} for c in rule.conditions]
    for condition in conditions:
        if hidden := rare.get(condition["feature"], frozenset()) & {*condition.get("values", ())}:
            common = [value for value in condition["values"] if value not in hidden]
            condition.update(values=common, rare_values=len(hidden))
    optional = {
        "held": counted.held and _figures_record(counted.held),
        "first_telling": counted.first_telling,
        "is_written": counted.is_written,
        "source": not masked and counted.source,
    }
    return {
        "id": rule.id,
        "text": rule_text(rule, book.columns, rare),
        "conditions": conditions,
        "counts": _figures_record(counted.counts),
        "mined": _figures_record(counted.mined),
        "telling": counted.telling,
        "confirmed": counted.confirmed,
        "precedence": counted.precedence,
        **{name: value for name, value in optional.items() if value},
    }


def _figures_record(figures: Counts | Fidelity) -> dict[str, int | None]:
    return {name: None if n is UNCOUNTED else n for name, n in vars(figures).items()}


def _figures(kind: type[Counts | Fidelity], record: dict[str, Any]) -> Any:
    uncounted = {name: UNCOUNTED for name, figure in record.items() if figure is None}
    return replace(_built(kind, record | dict.fromkeys(uncounted, 0)), **uncounted)


def _book(saved: dict[str, Any], source: str) -> RuleBook:
    records = {name: _built(kind, saved[name]) for name, kind in _RECORDS.items()}
    records |= {n: _built(kind, saved[n]) for n, kind in _OPTIONAL_RECORDS.items() if n in saved}
    records |= {name: _figures(Fidelity, saved[name]) for name in _TOTALS}
    return RuleBook(
        rules=tuple(_counted_rule(record, source) for record in saved["rules"]),
        columns={column["name"]: _built(Column, column) for column in saved["columns"]},
        settings=_built(dict[str, Any], saved["settings"]),
        seconds=_built(dict[str, float], saved["seconds"]),
        overrides=_built(dict[str, Any], saved.get("overrides", {})),
        rare=_built(dict[str, frozenset[Category]], saved.get("rare", {})),
        scale=_built(Scale, saved.get("scale", {})),
        profile=_built(dict[str, Usual], saved.get("profile", {})),
        list_used=_built(dict[str, Use] | None, saved.get("list_used")),
        **records,
    )


def _counted_rule(record: dict[str, Any], source: str) -> CountedRule:
    if any("rare_values" in condition for condition in record["conditions"]):
        raise InputError(
            f"{source} is a copy for sharing, in which rare values are masked. "
            "Pass the file that RuleList.save wrote, or the one in the run's folder."
        )
    rule = Rule(tuple(_built(_CONDITIONS[c["test"]], c) for c in record["conditions"]))
    if rule.id != record["id"]:
        raise InputError(f"{source} was edited: rule {record['id']} has changed. {_RESTORE}")
    names = ["counts", "mined", *(["held"] if "held" in record else [])]
    figures = {name: _figures(Counts, record[name]) for name in names}
    blanks: dict[str, Any] = {"rule": {"conditions": []}} | dict.fromkeys(names, vars(Counts(0, 0)))
    return replace(_built(CountedRule, record | blanks), rule=rule, **figures)


def _built(kind: Any, value: Any) -> Any:
    """`value` as a `kind`, every field checked for its type."""
    # Only from JSON does strict checking take an object for a record, and an array for a tuple.
    return _adapter(kind).validate_json(json.dumps(value), strict=True)
