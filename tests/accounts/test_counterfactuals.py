"""Counterfactuals against each library's own predict, and against trying every move."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from te2rules_spark.accounts.findings import Accounts, Examiner
from te2rules_spark.accounts.profiling import profile_of_model, profile_of_table
from te2rules_spark.api.inputs import open_inputs
from te2rules_spark.engines.frames import as_frame
from te2rules_spark.kernels.binning import bin_columns
from te2rules_spark.rules.features import Names
from tests.accounts.changes import changed
from tests.cases import random_case
from tests.readers.zoo import BUILDERS, build


def turned(model, table, rows, *, features=None, to_flag=False, from_model=False, **settings):
    """The changes for each of `rows`, and the profile that they come from."""
    inputs = open_inputs(model, table, settings, None)
    reading = inputs.reading
    population = inputs.read([(inputs.frame.select(reading.selected), reading)])
    profile = profile_of_model(reading.grid) if from_model else profile_of_table(population)
    examiner = Examiner(reading, None, 0, profile, Names(features or {}))
    frame, names = as_frame(rows), reading.grid.sources
    held = frame.engine.collect(frame.select(names)).columns
    arrays = {name: column.combine_chunks() for name, column in zip(names, held, strict=False)}
    columns = bin_columns(reading.grid, arrays, len(rows))
    accounts = Accounts(reading.grid, columns, arrays, len(rows))
    found = examiner.examine(accounts, to_flag=to_flag)
    return examiner.changes(accounts, found.changes).to_pylist(), profile


@pytest.mark.parametrize("to_flag", [False, True])
@pytest.mark.parametrize("kind", BUILDERS)
def test_the_librarys_own_predict_turns_for_every_kind_of_model(kind, to_flag):
    case = build(kind)
    rows = case.table[case.predict(case.table)[1] != to_flag]
    changes, _ = turned(case.model, case.table, rows, to_flag=to_flag, **case.settings)
    is_found = np.array([bool(own) for own in changes])
    assert is_found.mean() > 0.97
    assert (case.predict(changed(rows, changes))[1] == to_flag)[is_found].all()


def best_single_move(model, row, profile):
    """Score every usual value of every column. A rank is 0 if it lasts, 1 if it holds, else 2."""
    moves = []
    for name, usual in profile.items():
        values, own = np.array(usual.values, float), float(row[name].iloc[0])
        tried = row.loc[row.index.repeat(len(values))].assign(**{name: values})
        clears = model.predict(tried) == 0
        below, up_to = usual.shares_around(values)
        typical = np.maximum(below - 0.5, 0.5 - up_to).argmin()
        own_below, own_up_to = usual.shares_around(np.array(own))
        for n in np.flatnonzero(clears):
            if np.isnan(own):
                rank, size = int(n != typical), 1 - up_to[n] + below[n]
            elif values[n] < own:
                lasts = typical <= n and clears[typical:n].all()
                rank, size = 0 if lasts else 2 - clears[:n].all(), own_up_to - up_to[n]
            else:
                lasts = typical >= n and clears[n : typical + 1].all()
                rank, size = 0 if lasts else 2 - clears[n:].all(), below[n] - own_below
            moves.append((rank, float(size), name, values[n]))
    return sorted(moves)


@pytest.mark.parametrize("seed", range(4))
def test_a_single_change_is_the_best_of_all(seed):
    model, table, flagged = random_case(seed, trees=12, depth=3)
    rows = table[flagged][:25]
    changes, profile = turned(model, table, rows)
    for position, own in enumerate(changes):
        moves = best_single_move(model, rows.iloc[[position]], profile)
        assert (len(own) == 1) == bool(moves)
        if moves:
            ours = own[0]["feature"], float(own[0]["becomes"])
            [(rank, size)] = [move[:2] for move in moves if move[2:] == ours]
            assert (rank, size) == (moves[0][0], pytest.approx(moves[0][1], abs=1e-6))


def test_none_of_several_changes_is_spare():
    table = pd.DataFrame(np.random.default_rng(0).random((1000, 8)), columns=list("abcdefgh"))
    model = XGBClassifier(n_estimators=60, max_depth=2, n_jobs=1).fit(table, table.sum(axis=1) > 4)
    rows = table[model.predict(table) == 1]
    changes, _ = turned(model, table, rows)
    assert all(changes) and sum(len(own) > 2 for own in changes) > 5
    for left_out in range(2):
        fewer = [own[:left_out] + own[left_out + 1 :] if len(own) > 1 else [] for own in changes]
        assert model.predict(changed(rows, fewer)).all()


def test_a_lasting_move_is_preferred_to_a_nearer_dip():
    table = pd.DataFrame({"x": np.arange(2000) % 100})
    model = DecisionTreeClassifier().fit(table, (table.x > 70) & (table.x != 90))
    changes, _ = turned(model, table, pd.DataFrame({"x": [92]}))
    assert changes == [[{"feature": "x", "value": "92", "becomes": "70"}]]


def test_fixed_columns_directions_whole_numbers_and_formats_are_respected():
    model, table, flagged = random_case(2, rows=1000, trees=20, depth=3)
    features = {
        "count": {"fixed": True},
        "amount": {"direction": "up", "format": ".1f"},
        "rate": {"direction": "down"},
    }
    rows = table[flagged]
    for sought, to_flag in ((rows, False), (table[~flagged], True)):
        changes, _ = turned(model, table, sought, features=features, to_flag=to_flag)
        made = pd.DataFrame([change for own in changes for change in own])
        made = made.astype({"value": float, "becomes": float}).groupby("feature")
        assert "count" not in made.groups and "level" in made.groups
        for name, own in made:
            assert own.becomes.between(*table[name].quantile([0.005, 0.995])).all()
            assert name != "amount" or (own.becomes > own.value).all()
            assert name != "rate" or (own.becomes < own.value).all()
            digits = {"amount": 1, "rate": 2, "level": 0}[name]
            assert (own.becomes == own.becomes.round(digits)).all()


def test_nothing_is_proposed_if_every_column_is_fixed():
    model, table, flagged = random_case(0)
    features = {name: {"fixed": True} for name in table}
    assert not any(turned(model, table, table[flagged], features=features)[0])


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm categories", "random forest"])
def test_the_models_thresholds_stand_in_for_a_profile(kind):
    case = build(kind)
    rows = case.table[case.predict(case.table)[1]]
    changes, _ = turned(case.model, case.table, rows, from_model=True, **case.settings)
    assert all(changes)
    assert not case.predict(changed(rows, changes))[1].any()


def test_a_flag_with_two_causes_that_each_suffice_is_cleared():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(100, size=(3000, 4)), columns=list("abcd"))
    model = DecisionTreeClassifier(random_state=0).fit(table, (table.a > 80) | (table.b > 80))
    rows = table[(table.a > 80) & (table.b > 80)]
    # Neither change moves the score until the other is made.
    changes, _ = turned(model, table, rows)
    assert {tuple((c["feature"], c["becomes"]) for c in own) for own in changes} == {
        (("a", "80"), ("b", "80"))
    }
    assert not any(turned(model, table, rows, features={"a": {"direction": "up"}})[0])
