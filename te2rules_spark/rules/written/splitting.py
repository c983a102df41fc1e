"""Part a text into rules, and a rule into clauses, without looking inside quotes or brackets."""

from __future__ import annotations

import re
from collections.abc import Iterator

# An apostrophe inside a word, as in an unquoted O'Neil, opens no string.
QUOTED = r"""(?<!\w)'(?:[^'\\\n]|\\.|'')*'|"(?:[^"\\\n]|\\.|"")*"|`(?:[^`]|``)*`"""

_COMMENT = re.compile(
    rf"({QUOTED})|/\*(?s:.*?)\*/|(?<![^\s;)])--.*|^[ \t]*#.*|(?<![^\s;)])#(?!\S).*", re.M
)
_BRANCH = re.compile(r"^\s*WHEN (.*) THEN .*$", re.M)
_OPENING = re.compile(r"^(where|if)\s+", re.I)
_ASKS_FOR_MORE = re.compile(r"(\s(and|or|not|in|between)|^where|[,<>=])$", re.I)
_CONTINUES = re.compile(r"(and|or)[\s(]", re.I)


def rules_in(text: str) -> list[str]:
    """A rule ends at a semicolon, or at the end of a line unless it plainly goes on."""
    text = _without_comments(text)
    if re.search(r"^CASE\s*$", text, re.M):  # It is what `to_sql` wrote.
        return _BRANCH.findall(text)
    found: list[str] = []
    for statement in parts(text, ";"):
        rules: list[str] = []
        for line in filter(None, map(str.strip, parts(statement, r"\n"))):
            if rules and (_CONTINUES.match(line) or _ASKS_FOR_MORE.search(rules[-1])):
                rules[-1] += f" {line}"
            else:
                rules.append(line)
        found += rules
    return found


def tidied(rule: str) -> str:
    """One rule on one line, without what people copy along with it."""
    line = re.sub(rf"({QUOTED})|\s*\n\s*", lambda m: m[1] or " ", _without_comments(rule))
    return _OPENING.sub("", line.strip().removesuffix(";").strip())


def parts(text: str, separator: str) -> Iterator[str]:
    """The pieces between the matches of `separator` that are outside quotes and brackets."""
    depth = start = 0
    for found in re.finditer(rf"{QUOTED}|[()]|(?P<separator>{separator})", text, re.I):
        depth += (found[0] == "(") - (found[0] == ")")
        if found["separator"] and depth <= 0:
            yield text[start : found.start()]
            start = found.end()
    yield text[start:]


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or " ", text)
