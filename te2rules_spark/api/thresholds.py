"""The threshold from one run to the next: what `top` came to, and what a new model does to it."""

from __future__ import annotations

from dataclasses import replace

from te2rules_spark.data.extent import looks_like_a_part
from te2rules_spark.data.population import Population
from te2rules_spark.errors import InputError
from te2rules_spark.readers.decision import Decision
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.rules.book import NO_MODEL, RuleBook
from te2rules_spark.rules.flags import Budget
from te2rules_spark.rules.segments import Rate
from te2rules_spark.settings import Settings

STAND_IN = 0.5
"""A threshold that any model accepts, to plan with until `top` has found the real one."""

# A flag rate has changed sharply if it has moved by this factor, and by more than chance.
_SHARP_FACTOR = 1.25
# Ties are worth a sentence if they leave this share of the budget unused.
_MUCH_UNUSED = 0.05


def saved_budgets(book: RuleBook | None, ensemble: Ensemble, settings: Settings) -> list[Budget]:
    """What this `top` has come to under this model: at mining, and then when last counted."""
    if book is None:
        return []
    known = (
        (book.mined_budget, book.model, book.settings),
        (book.budget, book.evaluated_with or book.model, book.used_settings),
    )
    return [
        budget
        for budget, model, then in known
        if budget
        and (budget.top, then["target"]) == (settings.top, settings.target)
        and ensemble.is_model(model)
    ]


def budget_for_a_queue(book: RuleBook | None, ensemble: Ensemble, settings: Settings) -> Budget:
    """A share of a queue would be a share of a share, so it takes the threshold that was saved."""
    if saved := saved_budgets(book, ensemble, settings):
        return saved[0]
    raise no_budget_for_a_queue(settings)


def no_budget_for_a_queue(settings: Settings) -> InputError:
    is_guess = settings.population is None
    return InputError(
        f"top={settings.top:g} is a share of the whole population, but this table "
        f"{'looks like' if is_guess else 'is'} a queue, and no threshold is saved for this top and "
        "model. Pass the whole population (to explain, as reference), or set threshold."
        + " If this table is that population, set population=True (--population true)."
        * is_guess
    )


def matches_like_a_queue(book: RuleBook, population: Population) -> bool:
    """With no threshold saved for this model, only the list's matches can give a queue away."""
    counted = [each for each in book.rules if each.mined.is_counted]
    rows, mined = population.census.counted_rows, book.mined_fidelity
    if not (counted and 0 < rows < mined.rows):
        return False
    matched = int(population.tally([population.grid.box(c.rule) for c in counted]).added.sum())
    # An edited list has only each rule's own rows, whose sum errs towards a population.
    supports = min(sum(each.mined.support for each in counted), mined.rows)
    then = mined.covered + mined.wrongly_matched if mined.is_counted else supports
    # The low end of the interval keeps a small population from being refused by chance.
    surely = int(rows * Rate(matched, rows).interval()[0])
    return looks_like_a_part(surely, rows, replace(mined, flagged=then))


def decision_at_mining(book: RuleBook, ensemble: Ensemble, settings: Settings) -> Decision | None:
    """What was flagged at mining, if this model can flag it. A queue is told by those flags."""
    top = book.settings.get("top")
    try:
        threshold = STAND_IN if top else book.settings["threshold"]
        decision = ensemble.output.decision(threshold, book.settings["target"])
    except InputError:
        return None
    if top is None:
        # Whoever sets `top` for a new model does not trust the old threshold with its scores.
        return None if settings.top and not ensemble.is_model(book.model) else decision
    as_mined = settings.model_copy(update={"top": top, "target": book.settings["target"]})
    saved = saved_budgets(book, ensemble, as_mined)
    return replace(decision, threshold=saved[0].threshold) if saved else None


def budget_notes(population: Population) -> list[str]:
    budget = population.readings[0].budget
    if budget is None:
        return []
    if [budget.rows, budget.flagged] != population.census.budgeted.tolist():
        return [
            f"This table is taken for a queue, so it was flagged at the threshold saved with the "
            f"list, {budget.threshold!r}. To flag top={budget.top:g} of the table itself, set "
            "population=True (--population true)."
        ]
    allowed = Budget.rows_allowed(budget.top, budget.rows)
    if not allowed:
        return [f"top={budget.top:g} of {budget.rows:,} rows is under one row, so none is flagged."]
    if allowed - budget.flagged <= _MUCH_UNUSED * allowed:
        return []
    return [
        f"top={budget.top:g} allows {allowed:,} flags, and {budget.flagged:,} are given: the next "
        "rows all have one score, and together would go over the budget."
    ]


def alarm(
    book: RuleBook | None, ensemble: Ensemble, settings: Settings, population: Population
) -> str | None:
    """A sentence if the list's fixed threshold flags a very different share under a new model."""
    if book is None or book.model == NO_MODEL or ensemble.is_model(book.model):
        return None
    is_kept = all(getattr(settings, n) == book.settings.get(n) for n in ("threshold", "target"))
    if settings.top or book.settings.get("top") or not is_kept or settings.population is False:
        return None
    rows, flagged = population.census.budgeted.tolist()
    now, then = Rate(flagged, rows), Rate(book.mined_fidelity.flagged, book.mined_fidelity.rows)
    if not (now.rows and then.rows):
        return None
    lower, higher = sorted((now, then), key=lambda rate: rate.share)
    if higher.share < _SHARP_FACTOR * lower.share or higher.interval()[0] <= lower.interval()[1]:
        return None
    cut = "its own cut" if settings.threshold is None else f"threshold={settings.threshold!r}"
    advice = f" To keep the share, set top={then.share:.2g}." if 0 < then.share < 0.99 else ""
    return (
        f"The flag rate has {'risen' if now is higher else 'fallen'} sharply: at {cut}, this model "
        f"flags {_worded(now)}, where the list's own model flagged {_worded(then)}.{advice}"
    )


def _worded(rate: Rate) -> str:
    return f"{rate.hits:,} of {rate.rows:,} rows ({100 * rate.share:.3g}%)"
