"""A population is explained in full, a part of one is not counted on, and shortfalls show."""

import pandas as pd
import pytest

from tests.cases import demo_case, demo_rules


def summary_of(table, **options):
    with demo_rules(2).explaining(demo_case().model, table, "account_id", **options) as run:
        return run.summary


def night(flagged_copies, share_of_others):
    _, table, flagged = demo_case()
    others = table[~flagged]
    return pd.concat(
        [*[table[flagged]] * flagged_copies, others[: int(share_of_others * len(others))]]
    )


@pytest.mark.parametrize(
    ("flagged_copies", "share_of_others", "is_population"),
    [(9, 0.6, True), (1, 0.51, True), (1, 0.49, False), (1, 0.25, False), (1, 0, False)],
)
def test_a_part_has_high_odds_and_few_unflagged_rows(
    flagged_copies, share_of_others, is_population
):
    summary = summary_of(night(flagged_copies, share_of_others))
    assert summary.counted_here == is_population
    assert (summary.unexplained == 0) == (summary.failure is None) == is_population


def test_a_small_fair_sample_is_a_population():
    assert summary_of(demo_case().table[:1_500]).counted_here


def test_the_users_word_settles_it():
    whole = summary_of(night(1, 0.1), population=True)
    assert whole.counted_here and not whole.unexplained
    queue = summary_of(night(1, 1), population=False)
    assert not queue.counted_here and queue.unexplained and queue.failure is None


def test_a_population_in_which_every_row_is_flagged_fails_even_if_the_list_covers_it():
    table = night(1, 0)
    covered = table[demo_rules(2).transform(table)["rule_id"].notna().to_numpy()]
    for rows in (table, covered):
        assert "rows are flagged" in summary_of(rows, population=True).failure


@pytest.mark.parametrize("limit", [{"time_limit": 1e-9}, {"min_support": 5_000}])
def test_a_limit_excuses_only_what_it_caused(limit):
    limited = summary_of(night(1, 1), **limit)
    assert limited.unexplained and limited.failure is None
    assert "unexplained" in summary_of(night(1, 0.1), **limit).failure
