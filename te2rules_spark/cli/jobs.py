"""The three jobs. Each reads its inputs, calls the API, and writes one run folder."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from te2rules_spark import storage
from te2rules_spark.accounts.rows import explanation_schema
from te2rules_spark.api.inheriting import is_mined_from
from te2rules_spark.api.keywords import settings_of
from te2rules_spark.api.miner import RuleMiner
from te2rules_spark.api.rule_list import RuleList
from te2rules_spark.cli import manifest, runs
from te2rules_spark.cli.gates import Gate, explain_gates
from te2rules_spark.cli.history import Found, PastRun, is_same_place
from te2rules_spark.cli.options import EvaluateOptions, ExplainOptions, JobOptions, MineOptions
from te2rules_spark.cli.steps import Outcome, Run
from te2rules_spark.cli.tables.catalog import DatedTable
from te2rules_spark.errors import InputError
from te2rules_spark.report import html, terminal, tracking
from te2rules_spark.rules.book import NO_MODEL
from te2rules_spark.rules.saved import to_json

_LOG = logging.getLogger("te2rules_spark")


def run_job(options: JobOptions, spark: Any) -> Outcome:
    if isinstance(options, ExplainOptions):
        return explain(options, spark)
    if isinstance(options, EvaluateOptions):
        return evaluate(options, spark)
    assert isinstance(options, MineOptions)
    return mine(options, spark)


def mine(options: MineOptions, spark: Any) -> Outcome:
    run = Run("mine", options, spark)
    if options.rules:
        # A job that refreshes its own output has nothing to refresh on its first night.
        _load_list(run, options.rules, may_lack_runs=is_same_place(options.rules, options.out))
    return run.finish_list(_mined(run, options))


def _mined(run: Run, options: MineOptions) -> RuleList:
    data = run.table("data", options.data, options.where)
    holdout = options.holdout
    if isinstance(holdout, str):
        holdout = run.table("holdout", holdout, options.holdout_where)
    return RuleMiner(**_settings_for(RuleMiner, options)).fit(
        run.ensemble,
        data,
        previous=run.rules,
        holdout=holdout,
        by=options.by or None,
        label_col=options.label_col,
        scratch=options.scratch,
    )


def evaluate(options: EvaluateOptions, spark: Any) -> Outcome:
    run = Run("evaluate", options, spark)
    _load_list(run, options.rules)
    assert run.rules is not None
    run.rules = _edited(run.rules, options)
    counted = run.rules.evaluate(
        run.ensemble,
        run.table("data", options.data, options.where),
        by=options.by or None,
        label_col=options.label_col,
        scratch=options.scratch,
        **_settings_for(RuleList.evaluate, options),
    )
    return run.finish_list(counted)


def _edited(rules: RuleList, options: EvaluateOptions) -> RuleList:
    ids = [counted.rule.id for counted in rules]
    if absent := [rule_id for rule_id in options.drop if rule_id not in ids]:
        raise InputError(f"drop names {absent[0]}, but {options.rules} has no rule with that id.")
    rules = rules[: options.first].without(set(options.drop) & set(ids[: options.first]))
    return rules.adding(options.add) if options.add else rules


def explain(options: ExplainOptions, spark: Any) -> Outcome:
    run = Run("explain", options, spark)
    table = _dated_table(options, spark)
    found, previous = _load_list_and_tail(run, options)
    assert run.rules is not None
    refresh = None
    # Rules that were only ever written by hand have no model that could have changed.
    is_stale = run.rules.book.model != NO_MODEL and not is_mined_from(run.rules.book, run.ensemble)
    if options.refresh and is_stale:
        refresh = _refresh(run, options, found)
    data = run.table("data", options.data, options.where)
    reference = options.reference and run.table(
        "reference", options.reference, options.reference_where
    )
    with run.rules.explaining(
        run.ensemble,
        data,
        options.id_col,
        reference=reference,
        previous=previous,
        carry=options.carry,
        all_matches=options.all_matches,
        scratch=options.scratch,
        **_settings_for(RuleList.explaining, options),
    ) as result:
        summary = result.summary
        with run.timed("write"):
            written = run.folder.write_explanations(result.explanations, summary.flagged)
    gates = explain_gates(summary, options)
    if refresh:
        gates += _finish_refresh(refresh, run.rules, gates)
    filing = run.filing(gates)
    run.write_list(RuleList(summary.listed), html.explain_html(summary, filing), summary.set_aside)
    run.folder.write(runs.TAIL, to_json(summary.tail))
    if options.mlflow:
        run.facts["mlflow_run"] = tracking.log_explain(summary, filing)
    # A run that failed a gate, say on an empty table, must not replace a date's good rows.
    if table and options.run_date and all(gate.passed for gate in gates):
        with run.timed("publish"):
            table.replace(options.run_date, written)
        run.facts["table"] = table.name
    text = terminal.explain_text(summary, filing=filing)
    return run.finish(manifest.explain_figures(summary), text, gates)


def _dated_table(options: ExplainOptions, spark: Any) -> DatedTable | None:
    if not (options.table and options.table_format):
        return None
    table = DatedTable(spark, options.table, options.table_format, options.date_col)
    table.check([options.id_col, *options.carry, *explanation_schema(options.all_matches).names])
    return table


def _settings_for(call: Callable[..., Any], options: JobOptions) -> dict[str, Any]:
    """A config's top level, or the flags for a refresh, may hold more than `call` takes."""
    return {n: value for n, value in options.settings().items() if n in settings_of(call)}


def _load_list(run: Run, location: str, may_lack_runs: bool = False) -> None:
    """The live list or, to repeat an old date, the one that its run started from."""
    history, out = run.history, run.options.out
    lists = history.find(location, runs.RULES, may_lack_runs)
    repeated = history.last_of_the_day(out, lambda past: past.command == run.facts["command"])
    if repeated and history.is_old(out):
        is_first_night = may_lack_runs and "rules" not in repeated.inputs
        lists = [] if is_first_night else _used_by(repeated, lists) or lists
    if lists:
        run.load_list(lists[0])


def _load_list_and_tail(run: Run, options: ExplainOptions) -> tuple[Found, RuleList | None]:
    """The newest of this model's lists, and last night's tail. A rerun takes those of its date."""
    history, tails = run.history, []
    lists = history.find(options.rules, runs.RULES)
    if options.previous:
        tails = history.find(
            options.previous, runs.TAIL, is_same_place(options.previous, options.out)
        )
    run.load_list(lists[0])

    def has_this_model(past: PastRun) -> bool:
        return run.ensemble.is_model(past.model_id)

    own = [found for found in lists if found.run and has_this_model(found.run)]
    repeated = history.last_of_the_day(
        options.out, lambda past: past.command == "explain" and has_this_model(past)
    )
    if repeated:
        tails = _tails_to_repeat(repeated, tails)
        # Until a later date has run, a rerun may be meant to try a list that was mined since.
        if history.is_old(options.out):
            own = _used_by(repeated, own) or own
    chosen = (own or lists)[0]
    if chosen is not lists[0]:
        run.load_list(chosen)
    return chosen, run.read_list("previous", tails[0]) if tails else None


def _tails_to_repeat(past: PastRun, tails: list[Found]) -> list[Found]:
    """The tail that `past` started from or, where that would not repeat it, the one that it made.

    Its own tail is second best: a search that starts there may confirm a rule that it did not.
    """
    own = [found for found in tails if found.run is past]
    if not past.is_repeatable:
        return own or tails
    if "previous" not in past.inputs:
        return [found for found in tails if not found.run]  # Only one that the user named.
    return _used_by(past, tails, "previous") or own or tails


def _used_by(past: PastRun, files: list[Found], role: str = "rules") -> list[Found]:
    return [found for found in files if found.run and past.started_from(found.run, role)]


def _refresh(run: Run, options: ExplainOptions, found: Found) -> Run:
    """Refresh the list, as a run of `mine` beside the old one, where later nights find it."""
    _LOG.info("The list was mined from another model, so it is refreshed first.")
    assert run.rules is not None
    is_for_later_nights = found.run and not run.history.is_old(options.out)
    mining = options.for_refresh(found.file, options.rules if is_for_later_nights else options.out)
    with run.timed("refresh"):
        refresh = Run("mine", mining, run.spark)
        refresh.use_list(run.rules, found.file)
        refresh.ensemble = run.ensemble  # An MLflow alias may move between two reads.
        refresh.versions = run.versions
        run.use_list(_mined(refresh, mining), storage.join(refresh.folder.path, runs.RULES))
    return refresh


def _finish_refresh(refresh: Run, rules: RuleList, tonight: list[Gate]) -> list[Gate]:
    """A list that was mined on a night that failed must not go live. Returns its own gates."""
    failed = [replace(gate, name=f"{gate.name} of explain") for gate in tonight if not gate.passed]
    outcome = refresh.finish_list(rules, failed)
    _LOG.info("The refreshed list is in %s", outcome.folder)
    own = (gate for gate in outcome.gates if gate not in failed)
    return [replace(gate, name=f"{gate.name} of the refresh") for gate in own]
