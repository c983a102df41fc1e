"""A job's options from its flags and a config file, checked in full before Spark starts.

Flags win over the job's section of the file, which wins over the file's top level.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import yaml

from te2rules_spark import storage
from te2rules_spark.cli.options import JOBS, ExplainOptions, JobOptions, MineOptions, ReadingOptions
from te2rules_spark.errors import InputError
from te2rules_spark.settings import validated

Options = TypeVar("Options", bound=ReadingOptions)

_RUN_DATE = re.compile(r"\{run_date(?::([^}]+))?\}")
_TABLES = ("data", "holdout", "reference")
_FOLDERS = ("out", "rules", "previous")
_CONDITIONS = ("where", "holdout_where", "reference_where", "before_where")
_DATED = ("model", "scratch", "run", "account", "before", "tail", *_TABLES, *_FOLDERS, *_CONDITIONS)
_NEEDS = {
    "table": ("table_format", "run_date"),
    "table_format": ("table",),
    "date_col": ("table",),
    "holdout_where": ("holdout",),
    "reference_where": ("reference",),
}
_FOR_A_REFRESH = {
    "holdout",
    "holdout_where",
    "min_fidelity",
    "min_explained",
    "min_list_precision",
    "allow_empty",
}


def job_options(job: str, flags: Mapping[str, Any], config_path: str | None = None) -> JobOptions:
    config = _read(config_path) if config_path else {}
    mistakes = list(_unknown_keys(config))
    for other in JOBS:
        if other != job and other in config:
            mistakes += _mistakes_in_section(other, config)
    try:
        options = validated(JOBS[job], _overridden(_values_for(job, config), flags))
    except InputError as error:
        mistakes += str(error).splitlines()
    else:
        mistakes += _conflicts(options)
        mistakes += _meaningless(job, {**config.get(job, {}), **flags}, options)
    if mistakes:
        raise InputError("\n".join(dict.fromkeys(mistakes)))
    if isinstance(options, ExplainOptions) and options.refresh:
        options._mine_section = _mine_section(config, options)
    return with_run_date(options)


def explain_values(config_path: str) -> dict[str, Any]:
    config = _read(config_path)
    if mistakes := list(_unknown_keys(config)):
        raise InputError("\n".join(mistakes))
    return _values_for("explain", config)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line} is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{source} is not plain UTF-8 text. Save it as UTF-8.") from None


class _Loader(yaml.SafeLoader):
    """YAML without its guesses: the country NO and the code 010 stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value} is set twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def _read(path: str) -> dict[str, Any]:
    if storage.is_uri(path):
        raise InputError(f"The config is read before Spark starts, so {path} must be a plain path.")
    config = parse_yaml(storage.read_bytes(path), path) or {}
    if not isinstance(config, dict):
        raise InputError(f"{path} must hold lines of the form `key: value`.")
    for job in JOBS.keys() & config.keys():
        config[job] = {} if config[job] is None else config[job]
        if not isinstance(config[job], dict):
            raise InputError(f"In {path}, {job} must hold indented lines of the form `key: value`.")
    return config


def _values_for(job: str, config: Mapping[str, Any]) -> dict[str, Any]:
    keys = JOBS[job].model_fields.keys() - JOBS[job].unused
    return _overridden({key: config[key] for key in config if key in keys}, config.get(job, {}))


def _overridden(values: Mapping[str, Any], winners: Mapping[str, Any]) -> dict[str, Any]:
    """`top` and `threshold` answer one question, so either takes the place of both."""
    cuts = {"top", "threshold"}
    losers = cuts if cuts & winners.keys() else set()
    return {key: value for key, value in values.items() if key not in losers} | dict(winners)


def _mine_section(config: Mapping[str, Any], options: ExplainOptions) -> dict[str, Any]:
    """Explain has the gates at the top of the file already, and its flags may override them."""
    shared = {k: v for k, v in config.items() if k not in ExplainOptions.model_fields}
    values = {k: v for k, v in (shared | config.get("mine", {})).items() if k in _FOR_A_REFRESH}
    others = {"model": "-", "data": "-", "out": "-", "engine": options.engine}
    mining = validated(MineOptions, {**values, **others, "run_date": options.run_date})
    if mistakes := [f"Under mine: {mistake}" for mistake in _conflicts(mining)]:
        raise InputError("\n".join(mistakes))
    return with_run_date(mining).model_dump(include=set(values), exclude_none=True)


def _meaningless(job: str, given: Mapping[str, Any], options: JobOptions | None) -> Iterator[str]:
    """`given` are the job's own flags and keys. Those at the top may be meant for another job."""
    for name in given:
        if name in JOBS[job].unused:
            yield f"{name} has no effect on {job}. Leave it out."
        elif name in ExplainOptions.only_for_refresh and not getattr(options, "refresh", True):
            yield f"{name} has no effect on explain without refresh. Give it to mine."


def _unknown_keys(config: Mapping[str, Any]) -> Iterator[str]:
    known = {*JOBS, *(name for schema in JOBS.values() for name in schema.model_fields)}
    for key in config:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, n=1)
            yield f"{key} is not a setting." + (f" Did you mean {close[0]}?" if close else "")


def _mistakes_in_section(job: str, config: Mapping[str, Any]) -> list[str]:
    """Another job's section may leave required keys to that job's flags."""
    required = {name: "-" for name, field in JOBS[job].model_fields.items() if field.is_required()}
    mistakes = list(_meaningless(job, config[job], None))
    try:
        validated(JOBS[job], required | config[job])
    except InputError as error:
        mistakes += str(error).splitlines()
    return [f"Under {job}: {mistake}" for mistake in mistakes]


def _conflicts(options: JobOptions) -> Iterator[str]:
    given = options.model_dump(exclude_unset=True, exclude_none=True)
    for name, needs in _NEEDS.items():
        for need in needs:
            if name in given and need not in given:
                yield f"{name} is set, so {need} is required."
    if isinstance(given.get("holdout"), float) and "holdout_where" in given:
        yield "holdout_where picks the rows of a table, but holdout is a share."
    if options.engine == "local":
        for name in (*_TABLES, *_FOLDERS):
            if storage.is_uri(str(given.get(name))):
                yield f"{name} is a URI, which needs Spark, but engine is 'local'."
        if "table" in given:
            yield "table is a catalog table, which needs Spark, but engine is 'local'."


def with_run_date(options: Options) -> Options:
    dated = {
        name: value for name, value in options if name in _DATED and _RUN_DATE.search(str(value))
    }
    if dated and options.run_date is None:
        raise InputError(
            f"{min(dated)} holds {{run_date}}, so run_date is required. Pass --run-date."
        )
    filled = {
        name: _RUN_DATE.sub(lambda match: format(options.run_date, match[1] or ""), value)
        for name, value in dated.items()
    }
    return options.model_copy(update=filled)
