"""Numbers in words. A share comes with its counts, and rounding never changes its meaning."""

from __future__ import annotations

import math
from collections.abc import Sequence

AGREEMENT_IS_NOT_TRUTH = (
    "Precision and fidelity measure agreement with the model. "
    "They are not the chance of fraud, or of whatever else the model looks for."
)


def percent(share: float, bar: float = 1.0) -> str:
    """`share` with as many digits as it takes to stay on its side of 0%, 100% and `bar`."""
    if share in (0, 1, bar):
        return f"{100 * share:.10g}%"
    landmarks = (0, 100, round(100 * bar, 10))
    exact = 100 * share
    # Under 1%, one decimal would be too coarse: keep two significant digits.
    for digits in range(max(1, 1 - math.floor(math.log10(exact))), 20):
        shown = round(exact, digits)
        if all((shown - mark) * (exact - mark) > 0 for mark in landmarks):
            break
    return f"{exact:.{digits}f}%"


def interval(low: float, high: float, bar: float = 1.0) -> str:
    return f"{percent(low, bar)} to {percent(high, bar)}"


def signed(numbers: Sequence[float]) -> list[str]:
    """All with the decimals that give the largest three digits."""
    largest = max(map(abs, numbers), default=0) or 1
    digits = min(max(2 - math.floor(math.log10(largest)), 0), 12)
    return [f"{number:+,.{digits}f}" for number in numbers]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def verb(number: int, one: str, many: str) -> str:
    return one if number == 1 else many


def part_of(part: int, whole: int, noun: str = "") -> str:
    """Such as "22 of 23 flagged rows (95.7%)"."""
    text = f"{part:,} of {count(whole, noun) if noun else format(whole, ',')}"
    return f"{text} ({percent(part / whole)})" if whole else text


def evidence(positives: int, support: int, noun: str, bar: float = 1.0, past: bool = False) -> str:
    """A precision, as "22 of 23 such accounts are flagged (95.7%)"."""
    if not support:
        return f"matches no {noun}"
    subject = 1 if support == 1 else positives
    are = verb(subject, "was", "were") if past else verb(subject, "is", "are")
    rows = count(support, f"such {noun}")
    return f"{positives:,} of {rows} {are} flagged ({percent(positives / support, bar)})"


def some_of(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(str(name) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def numbered_rules(numbers: Sequence[int]) -> str:
    return f"{verb(len(numbers), 'number', 'numbers')} {some_of(numbers)}"


def duration(seconds: float) -> str:
    if seconds < 0.01:
        return "under 0.01 s"
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:,.0f} s"


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
