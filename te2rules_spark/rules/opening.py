"""A list from a file: a `rules.json`, or rules that a person wrote."""

from __future__ import annotations

from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.editing import written_book
from te2rules_spark.rules.saved import from_json


def book_in(content: bytes, source: str) -> RuleBook:
    """No rule begins with a brace or a square bracket, and JSON always does."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{source} is not text in UTF-8. Pass a rules.json, or save your rules as UTF-8."
        ) from None
    if source.endswith(".json") or text.lstrip().startswith(("{", "[")):
        return from_json(text, source)
    try:
        return written_book(text)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
