"""One run of `explain`, from checking its arguments to its frame of explanations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from te2rules_spark.accounts.choosing import choose_rules
from te2rules_spark.accounts.profiling import profile_of_table
from te2rules_spark.accounts.rendering import render_rules
from te2rules_spark.accounts.rows import explain_blocks_task, explanation_schema
from te2rules_spark.accounts.totals import added_up, examine_task
from te2rules_spark.api.inputs import open_inputs
from te2rules_spark.api.keywords import given_settings
from te2rules_spark.api.thresholds import budget_notes
from te2rules_spark.data.binding import require_columns
from te2rules_spark.data.blocks import BLOCKS, Role
from te2rules_spark.data.progress import Progress
from te2rules_spark.data.rarity import with_rare_values
from te2rules_spark.data.raw_sample import Sampling
from te2rules_spark.data.reading import Reading
from te2rules_spark.data.snapshot import Snapshot
from te2rules_spark.engines.engine import Table, common_form
from te2rules_spark.errors import InputError
from te2rules_spark.kernels.ahead import compiling_ahead
from te2rules_spark.rules.book import ExplainSummary, RuleBook, Use
from te2rules_spark.search.search import Search


@dataclass(frozen=True)
class Request:
    """The arguments of `explain` and `explaining`."""

    model: Any
    data: Any
    id_col: str
    reference: Any
    previous: Any
    carry: Sequence[str] | None
    all_matches: bool
    scratch: str | None
    settings: Mapping[str, Any]
    """Those that were given."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Request:
        """From a call's `locals()`."""
        named = {**arguments, "settings": given_settings(arguments)}
        return cls(**{field.name: named[field.name] for field in fields(cls)})


class Explainer:
    """Checks everything when it is made. `search` then needs a scope of `engine`."""

    def __init__(self, book: RuleBook, request: Request) -> None:
        data, id_col, carry = request.data, request.id_col, request.carry
        self._progress = Progress()
        self._inputs = open_inputs(
            request.model,
            data,
            request.settings,
            request.scratch,
            book=book,
            previous=request.previous,
            other=None if request.reference is None else ("reference", request.reference),
        )
        self.engine, self._book = self._inputs.frame.engine, book
        self._inputs.require_model_of(book)
        self._examined: Table | None = None
        more = [carry] if isinstance(carry, str) else carry or ()
        if not isinstance(id_col, str | int):
            raise InputError(
                f"id_col is {id_col!r}, but must name one column. Put others in carry."
            )
        self._carried = list(dict.fromkeys(map(str, [id_col, *more])))
        self._all_matches = request.all_matches
        self._schema = explanation_schema(request.all_matches)
        require_columns(self._inputs.frame, self._carried[:1], "id_col")
        require_columns(self._inputs.frame, self._carried, "carry")
        if clashes := [name for name in self._carried if name.lower() in self._schema.names]:
            raise InputError(
                f"Explanations have a column {clashes[0]!r} of their own. Rename yours."
            )
        self._counted = self._inputs.reading
        self._accounts = replace(self._counted, is_explained=True, is_counted=False)
        self._tables = self._tables_to_read()

    @compiling_ahead()
    def search(self) -> ExplainSummary:
        with self._progress.phase("read"):
            self._population = self._inputs.read(self._tables, is_whole=len(self._tables) > 1)
        budget = self._population.readings[0].budget
        self._inputs = inputs = self._inputs.at(budget)
        self._accounts = self._accounts.at(budget)
        settings = inputs.settings.model_copy(update={"population": inputs.is_population})
        summary = choose_rules(
            Search(self._population, settings, self._progress),
            self._book,
            inputs.previous,
            inputs.model_id(self._book),
            overrides=inputs.overrides(self._book, ("max_rules", "method")),
            can_use_stored=inputs.is_as_mined
            and inputs.reading.mined_decision is None
            and self._book.mined_fidelity.is_counted,
            has_reference=len(self._tables) > 1,
        )
        listed = [c for c in summary.listed.by_priority() if c.rule.id not in summary.set_aside]
        self._rendered = render_rules(
            self._population.grid,
            summary.listed.columns,
            listed,
            summary.tail.rules,
            summary.listed.names,
            counted_here=summary.counted_here,
            all_matches=self._all_matches,
        )
        # A list from version 0.1 has no profile, and one evaluated with another model has a part.
        known = self._book.profile
        lacking = profile_of_table(self._population, but=known) if summary.counted_here else {}
        self._examiner = inputs.examiner({**lacking, **known})
        uses = {counted.rule.id: Use(counted.counts, counted.confirmed) for counted in listed}
        tail = replace(
            summary.tail,
            profile=lacking,
            list_used=uses if summary.counted_here else None,
            budget=budget,
        )
        books = (
            with_rare_values(replace(book, scale=inputs.scale), self._population)
            for book in (inputs.with_flags_described(summary.listed, self._population), tail)
        )
        notes = (*summary.notes, *budget_notes(self._population))
        return replace(summary, listed=next(books), tail=next(books), notes=notes)

    def examine(self, summary: ExplainSummary) -> ExplainSummary:
        """Add what the model says of the accounts. `explanations` then reuses those findings."""
        engine, examiner, is_sought = (
            self.engine,
            self._examiner,
            self._inputs.settings.counterfactuals,
        )
        if not (summary.flagged and (examiner.most_drivers or is_sought)):
            return replace(summary, cleared=0 if is_sought else None)
        with self._progress.phase("drivers"):
            self._shared_examiner = engine.share(examiner)
            blocks = self._population.blocks([Role.ACCOUNT])
            kept = engine.keep(
                engine.map(
                    blocks, examine_task, BLOCKS, self._shared_examiner, self._accounts.names
                )
            )
            records = engine.collect(engine.where(kept, "role", [int(Role.SURVEY)]))
        self._population.check_digest([Role.ACCOUNT], sum(records["digest"].to_pylist()))
        self._examined = engine.where(kept, "role", [int(Role.ACCOUNT)])
        drivers, cleared = added_up(records, summary.flagged, examiner)
        return replace(
            summary,
            drivers=drivers,
            cleared=cleared if is_sought else None,
            seconds=self._progress.seconds,
        )

    def explanations(self, *, outliving_scope: bool) -> Any:
        """Call it inside the scope."""
        return self._explained(self._population, outliving_scope)

    def explanations_read_again(self) -> Any:
        """For use once the scope has released the blocks. The accounts must not have changed."""
        with self.engine.scope():
            again = Snapshot(self.engine, [(self._tables[0][0], self._accounts)])
            if again.digest([Role.ACCOUNT]) != self._population.digest([Role.ACCOUNT]):
                raise InputError(
                    "The table has changed since its accounts were counted. Use run.explanations "
                    "inside the with block, or call explain, whose result keeps its rows."
                )
            return self._explained(again, outliving_scope=True)

    def _explained(self, snapshot: Snapshot, outliving_scope: bool) -> Any:
        table, task, *checks = snapshot.over_accounts(
            explain_blocks_task, outliving_scope=outliving_scope
        )
        share = self.engine.share_for_good if outliving_scope else self.engine.share
        if self._examined is None or outliving_scope:
            examiner = share(self._examiner)
        else:
            table, examiner = self._examined, self._shared_examiner
        arguments = examiner, self._accounts.names, share(self._rendered)
        frame = self._inputs.frame
        return frame.produce(table, self._carried, task, self._schema, *checks, *arguments)

    def _tables_to_read(self) -> list[tuple[Table, Reading]]:
        frame, reading = self._inputs.frame, self._counted
        given = frame.select(reading.selected, self._carried)
        if self._inputs.other is None:
            return [(given, replace(self._accounts, is_counted=True))]
        population, its_reading = self._inputs.other
        names = [
            name for name in (self._carried[0], *reading.grid.sources) if name in population.names
        ]
        forms = {name: common_form(frame.type_of(name), population.type_of(name)) for name in names}
        lacking = frame.lacking_from(population, forms)
        return [
            (given, self._accounts),
            (population.select(its_reading.selected), its_reading),
            (lacking.select(reading.names), replace(reading, sampling=Sampling())),
        ]
