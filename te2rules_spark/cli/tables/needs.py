"""Which of a table's columns a job reads, and what the model takes them for."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from te2rules_spark.api.inheriting import inherited_names
from te2rules_spark.cli.options import ReadingOptions
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.rule import Category


@dataclass(frozen=True)
class Needs:
    """What a job asks of a table's columns."""

    ensemble: Ensemble
    feature_cols: Sequence[str] | None
    categories: Mapping[str, Sequence[Category]] | None
    prediction_col: str | None
    verbatim: Collection[str]
    """Those that stay text: the id, carried columns, and what rules compare with text."""
    compared: Collection[str] = ()
    """Others that the job reads: `by`, `label_col`, and what rules compare with numbers."""

    @classmethod
    def of(
        cls,
        ensemble: Ensemble,
        options: ReadingOptions,
        book: RuleBook | None,
        verbatim: Collection[str],
    ) -> Needs:
        """With the names that a run inherits from `book`."""
        names = options.feature_cols, options.categories, options.prediction_col
        needs = cls(ensemble, *names, verbatim, options.counted_columns)
        if book is None:
            return needs
        needs = replace(needs, **inherited_names(book, ensemble, options))
        # A hand-written rule may spell a name in other letter case than the model or a flag does.
        named = {name.lower() for name in needs.named}
        others = [column for column in book.columns.values() if column.source.lower() not in named]
        return replace(
            needs,
            verbatim=[*verbatim, *(column.source for column in others if column.kind == "string")],
            compared=[
                *needs.compared,
                *(column.source for column in others if column.kind != "string"),
            ],
        )

    @property
    def named(self) -> set[str]:
        names = (*self.feature_names, *self.verbatim, *self.compared, self.prediction_col)
        return set(filter(None, names))

    def spelled(self, header: Sequence[str]) -> list[str]:
        """`header`, with the job's own spelling of a name such as ` Account Id` for account_id."""
        wanted = self.named
        absent = {name.strip().lower(): name for name in wanted - set(header)}
        # LightGBM's model finds a column with spaces by itself, and its rules keep that name.
        found = self.feature_names if self.ensemble.underscores_spaces else ()

        def spelling(name: str) -> str:
            joined = name.replace(" ", "_")
            if name.lower() in absent or joined in found or self.ensemble.prepare:
                return absent.get(name.lower(), name)  # A pipeline may make a_b out of `a b`.
            return absent.get(joined.lower(), name)

        return [name if name in wanted else spelling(name.strip()) for name in header]

    @property
    def feature_names(self) -> Sequence[str | None]:
        return self.feature_cols or [feature.name for feature in self.ensemble.features]

    def features(self, header: Sequence[str]) -> dict[int, str]:
        """The columns of `header` that the model takes, by their position among its features."""
        names = self.feature_names
        if None in names and len(header) == len(names):
            names = header
        columns = {column: column for column in header}
        if self.ensemble.underscores_spaces:
            columns = {column.replace(" ", "_"): column for column in header} | columns
        return {i: columns[name] for i, name in enumerate(names) if name in columns}

    def used(self, header: Sequence[str]) -> set[str]:
        """The columns of `header` that the job reads. A pipeline's first stages may read any."""
        if self.ensemble.prepare:
            return set(header)
        vectors = (f.element_of[0] for f in self.ensemble.features if f.element_of)
        others = {*vectors, *self.verbatim, *self.compared, self.prediction_col}
        return {*self.features(header).values(), *(name for name in header if name in others)}

    def split_on(self, header: Sequence[str]) -> dict[str, Sequence[Category] | None]:
        """The columns that the trees test, each with its categories unless it is a number."""
        used = {int(i) for tree in self.ensemble.trees for i in tree.feature[tree.left >= 0]}
        found: dict[str, Sequence[Category] | None] = {}
        for i, column in self.features(header).items():
            if i in used and found.get(column, ()) is not None:
                stored = self.ensemble.features[i].categories
                found[column] = (self.categories or {}).get(column, stored)
        return found
