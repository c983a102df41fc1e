"""What `why` can be told: by flags, by bare words, and by the config of the nightly job."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import Field

from te2rules_spark.cli.config import explain_values, with_run_date
from te2rules_spark.cli.options import ReadingOptions, Text
from te2rules_spark.errors import InputError
from te2rules_spark.settings import Settings, validated

_SETTINGS = {"threshold", "target", "categories", "feature_cols", "missing", "rounds"}
_SETTINGS |= {"features", "drivers", "counterfactuals"}
_FROM_CONFIG = {"id_col", "allow_pickle", "format", "reader_options"}
_NEED_AN_ACCOUNT = {"model", "before", "tail", "where", *_SETTINGS}


class WhyOptions(ReadingOptions):
    """Say why one account is flagged, or is not, and what would change that."""

    unused = frozenset(Settings.model_fields.keys() - _SETTINGS)

    id: Text | None = Field(default=None, description="the account's id, as the bare word ID")
    values: dict[str, str] = Field(default={})  # These are bare words, so they have no flag.
    run: Text | None = Field(
        default=None,
        description="a run of explain, or a folder of them; gives model, list and tail",
    )
    account: Text | None = Field(
        default=None, description="its values: a JSON file, - for standard input, {...} or a table"
    )
    before: Text | None = Field(
        default=None, description="its earlier values, alike; in {...}, only those that differed"
    )
    where: Text | None = Field(default=None, description="a SQL condition on the account's table")
    before_where: Text | None = Field(default=None, description="the same, for before")
    id_col: Text | None = Field(default=None, description="the column that names an account")
    model: Text | None = Field(default=None, description="the saved model")
    rules: Text | None = Field(default=None, description="the list, if no run is given")
    tail: Text | None = Field(default=None, description="tail rules: their file or run")
    as_json: bool = Field(default=False, description="print the card as JSON")
    html: Text | None = Field(default=None, description="also write the card to this page")
    engine: Literal["spark", "local"] = Field(
        default="local", description="'spark' is needed only for a URI or a catalog table"
    )

    @property
    def is_stored(self) -> bool:
        """With no values to work from, the explanation that a run stored is shown."""
        return not (self.account or self.values)


def why_options(flags: dict[str, Any], config_path: str | None = None) -> WhyOptions:
    words = flags.pop("words", [])
    flags["values"] = dict(word.split("=", 1) for word in words if "=" in word)
    for word in words:
        if "=" not in word and flags.setdefault("id", word) != word:
            raise InputError(f"{word} is neither COLUMN=VALUE nor the id, which is {flags['id']}.")
    nightly = explain_values(config_path) if config_path else {}
    given = {name: nightly[name] for name in _FROM_CONFIG & nightly.keys()}
    # A run knows its own model, which the config's alias may no longer point to.
    given |= {"model": nightly.get("model")} if "rules" in flags else {"run": nightly.get("out")}
    options = validated(WhyOptions, given | flags)
    if mistakes := list(_conflicts(options, flags)):
        raise InputError("\n".join(mistakes))
    return with_run_date(options)


def _conflicts(options: WhyOptions, flags: Mapping[str, Any]) -> Iterator[str]:
    for name in sorted(options.unused & flags.keys()):
        yield f"{name} has no effect on why. Leave it out."
    if options.run and options.rules:
        yield "run has a list of its own. Pass run or rules, not both."
    if options.before_where and not options.before:
        yield "before_where is set, so before is required."
    if not options.is_stored:
        if not (options.run or (options.model and options.rules)):
            yield "Pass --run, or else --model and --rules."
    elif not (options.id and options.run):
        yield "Name an account: by its id with --run, by --account, or as COLUMN=VALUE words."
    else:
        for name in sorted(_NEED_AN_ACCOUNT & flags.keys()):
            yield f"{name} has no effect on a stored explanation. Pass --account too."
