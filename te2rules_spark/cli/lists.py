"""`te2rules-spark compare` and `te2rules-spark sql`. Each returns the text to print."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from te2rules_spark import storage
from te2rules_spark.api.rule_list import RuleList
from te2rules_spark.cli import runs
from te2rules_spark.cli.history import History
from te2rules_spark.cli.list_options import CompareOptions, SqlOptions
from te2rules_spark.errors import InputError
from te2rules_spark.report import html


def run_compare(options: CompareOptions, spark: Any) -> str:
    older = _files(options.old, spark)
    if options.new:
        old, new = older[0], _files(options.new, spark)[0]
    elif len(older) > 1:
        new, old = older[:2]
    else:
        raise InputError(f"{options.old} holds only one list. Name a second to compare it with.")
    comparison = RuleList.load(old).compare(RuleList.load(new))
    if options.html:
        storage.write_text(options.html, html.comparison_html(comparison, old, new), spark)
    if options.as_json:
        return json.dumps(asdict(comparison), ensure_ascii=False)
    return f"Old: {old}\nNew: {new}\n\n{comparison}"


def run_sql(options: SqlOptions, spark: Any) -> str:
    rules = RuleList.load(_files(options.rules, spark)[0])
    return rules.to_sql(options.table, dialect=options.dialect).rstrip("\n")


def _files(location: str, spark: Any) -> list[str]:
    """The lists at `location`, newest first."""
    return [found.file for found in History(None, spark).find(location, runs.RULES)]
