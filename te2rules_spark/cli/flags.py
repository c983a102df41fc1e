"""The command line, generated from the fields of `options`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from te2rules_spark import __version__
from te2rules_spark.cli.config import parse_yaml
from te2rules_spark.cli.list_options import CompareOptions, ListOptions, SqlOptions
from te2rules_spark.cli.options import JOBS, DemoOptions, ReadingOptions
from te2rules_spark.cli.why_options import WhyOptions
from te2rules_spark.settings import Settings

_COMMANDS: dict[str, type[BaseModel]] = {
    "demo": DemoOptions,
    **JOBS,
    "why": WhyOptions,
    "compare": CompareOptions,
    "sql": SqlOptions,
}
_GROUPS = {"gate": "gates (exit code 3)", "edit": "edits, made before the list is counted"}
_METAVARS = {"add": "RULE", "drop": "ID"}
_WHY_USAGE = """%(prog)s ID --run RUN
       %(prog)s [ID] --run RUN --account FILE [COLUMN=VALUE ...] [--before FILE]
       %(prog)s --model MODEL --rules RULES COLUMN=VALUE [...]"""


def parse_flags(argv: Sequence[str] | None) -> dict[str, Any]:
    """`command`, and only those flags that were given. Their values are checked later."""
    parser = argparse.ArgumentParser(
        prog="te2rules-spark",
        description="Turn a tree model into a short rule list, and explain each account it flags.",
        epilog="Exit codes: 0 done, 2 bad input or settings, 3 a quality gate failed.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, schema in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=schema.__doc__,
            description=schema.__doc__,
            usage=_usage(schema),
            prog=f"{parser.prog} {name}",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        _add_flags(command, schema)
    flags, rest = parser.parse_known_args(argv)
    if flags.command == "why" and not any(word.startswith("--") for word in rest):
        return vars(flags) | {"words": rest}  # These may stand anywhere among the flags.
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return vars(flags)


def _add_flags(command: argparse.ArgumentParser, schema: type[BaseModel]) -> None:
    if issubclass(schema, ReadingOptions):
        command.add_argument("--config", metavar="FILE", help="a YAML file; flags win over it")
    groups = {prefix: command.add_argument_group(title) for prefix, title in _GROUPS.items()}
    settings = command.add_argument_group("settings")
    for name, field in sorted(schema.model_fields.items(), key=lambda f: not f[1].is_required()):
        if not (text := field.description):
            continue
        prefix, _, rest = text.partition(": ")
        group, text = (groups[prefix], rest) if prefix in groups else (command, text)
        if name in Settings.model_fields:
            group = settings
        if not field.is_required() and field.default:
            text += f" (default: {field.default})"
        text = text.replace("%", "%%")
        if name in getattr(schema, "unused", ()):
            text = argparse.SUPPRESS  # It is still parsed, so that the error can give the reason.
        if issubclass(schema, ListOptions) and name in schema.bare_words:
            count = None if field.is_required() else "?"
            group.add_argument(name, help=text, metavar=name.upper(), nargs=count)
        else:
            group.add_argument(_flag(name), dest=name, help=text, **_shape(name, field))


def _usage(schema: type[BaseModel]) -> str | None:
    if issubclass(schema, ListOptions):
        return None
    if schema is WhyOptions:
        return _WHY_USAGE
    required = [name for name, field in schema.model_fields.items() if field.is_required()]
    return " ".join(["%(prog)s", *(f"{_flag(name)} {name.upper()}" for name in required), "[...]"])


def _flag(name: str) -> str:
    return "--" + name.removeprefix("as_").replace("_", "-")


def _shape(name: str, field: FieldInfo) -> dict[str, Any]:
    if name == "as_json":
        return {"action": "store_true"}
    if name == "features":
        return {"action": _Json, "metavar": "FILE|JSON"}
    if field.annotation in (bool, bool | None):
        # A value is allowed so that a flag can also switch off what the config switches on.
        return {"nargs": "?", "const": True, "metavar": "false"}
    if name == "reader_options":
        return {"nargs": "+", "action": _Pairs, "metavar": "KEY=VALUE"}
    for kind in (field.annotation, *get_args(field.annotation)):
        if get_origin(kind) is Literal:
            number = ["N"] if int in get_args(field.annotation) else []
            return {"metavar": "|".join([*get_args(kind), *number])}
        if get_origin(kind) is list:
            return {"nargs": "+", "action": "extend", "metavar": _METAVARS.get(name, "COLUMN")}
        if get_origin(kind) is dict:
            return {"action": _Json, "metavar": "JSON"}
    return {}


class _Json(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        setattr(namespace, self.dest, parse_yaml(text, str(flag)))


class _Pairs(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, pairs: Any, flag: str | None = None) -> None:
        if not all("=" in pair for pair in pairs):
            parser.error(f"{flag} takes KEY=VALUE pairs, such as encoding=iso-8859-1")
        given = dict(pair.split("=", 1) for pair in pairs)
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | given)
