"""What `compare` and `sql` can be told. They read saved lists, and no model or table."""

from __future__ import annotations

from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from te2rules_spark.cli.options import A_LIST, Text


class ListOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    bare_words: ClassVar[tuple[str, ...]]
    """The fields that are given without a flag, in their order."""

    engine: Literal["spark", "local"] = Field(
        default="local", description="'spark' is needed only for a URI"
    )


class CompareOptions(ListOptions):
    """Say which rules a newer list kept, retired and brought in."""

    bare_words = ("old", "new")

    old: Text = Field(description=A_LIST)
    new: Text | None = Field(
        default=None, description="the same; leave it out to compare the last two runs in OLD"
    )
    as_json: bool = Field(default=False, description="print the comparison as JSON")
    html: Text | None = Field(default=None, description="also write the comparison to this page")


class SqlOptions(ListOptions):
    """Print a list as SQL that gives each row the id of its rule."""

    bare_words = ("rules",)

    rules: Text = Field(description=A_LIST)
    dialect: Text = Field(
        default="spark", description="spark, postgres, duckdb, sqlite or another of sqlglot's"
    )
    table: Text | None = Field(
        default=None, description="print a whole query on this table, in place of an expression"
    )
