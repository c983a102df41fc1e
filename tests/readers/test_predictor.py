"""The predictor gives the flags of the very object that was passed, with the chosen rounds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.ensemble import IsolationForest

from te2rules_spark.data.binding import name_features
from te2rules_spark.engines.frames import as_frame
from te2rules_spark.errors import InputError
from te2rules_spark.readers.fingerprint import fingerprint_of_trees
from te2rules_spark.readers.load import read_model
from te2rules_spark.settings import Settings
from tests.readers import spark_zoo, walker, zoo

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories", "ignore:X does not have")


def predicted(model, table, rounds=None, **settings):
    """The ensemble and its object's answer, for the table as Spark would hold it."""
    chosen, frame = Settings(**settings), as_frame(table)
    ensemble = read_model(model, rounds=rounds, missing=chosen.missing)
    ensemble = name_features(ensemble, frame, chosen)
    names = ensemble.predictor.columns(ensemble, frame.names)
    rows = pa.Table.from_batches(frame.engine.collect(frame.select(names)).to_batches())
    rows = rows.select(range(len(names))).rename_columns(names)
    decision = ensemble.output.decision(chosen.threshold, chosen.target)
    return ensemble, ensemble.predictor.predict(ensemble, rows, decision)


def assert_gives_the_objects_answer(case, table):
    _, answer = predicted(case.model, table, **case.settings)
    scores, flags = case.predict(table)
    np.testing.assert_array_equal(answer.flagged, flags)
    np.testing.assert_allclose(answer.score, scores, atol=1e-7)


@pytest.mark.parametrize("kind", zoo.BUILDERS)
def test_the_predictor_runs_each_kind_of_model(kind):
    case = zoo.build(kind)
    table = walker.with_edge_rows(zoo.read(case), case.table.head(60), most=60)
    assert_gives_the_objects_answer(case, table)


@pytest.mark.parametrize("kind", spark_zoo.KINDS)
def test_the_predictor_runs_each_kind_of_spark_model(spark, kind):
    case = spark_zoo.build(kind, spark)
    table, prepare = case.table.head(40), read_model(case.model).prepare
    frame = spark_zoo.to_spark(spark, table)
    _, answer = predicted(case.model, prepare(frame) if prepare else frame, **case.settings)
    np.testing.assert_array_equal(answer.flagged, case.predict(table)[1])


def test_a_subclass_is_run_by_its_own_predict():
    class Cautious(zoo.FOREST):
        def predict(self, rows):
            return (self.predict_proba(rows)[:, 1] > 0.2).astype(int)

    case = zoo.sklearn_style(zoo.sk(Cautious), zoo.complete, "flags", zoo.Size())
    assert_gives_the_objects_answer(case, case.table)


def test_the_users_names_threshold_and_stand_in_for_missing_are_allowed_for():
    case = zoo.build("lightgbm")
    table = case.table.fillna(-999).add_prefix("raw_")
    settings = {"missing": -999, "threshold": 0.3, "feature_cols": list(table), **case.settings}
    _, answer = predicted(case.model.booster_, table, **settings | {"target": 0})
    np.testing.assert_array_equal(answer.flagged, case.predict(case.table)[0] > 0.3)


@pytest.mark.parametrize("kind", ["xgboost multiclass", "lightgbm", "catboost"])
def test_a_number_of_rounds_is_the_librarys_own(kind):
    case = zoo.build(kind)
    ensemble, answer = predicted(case.model, case.table, rounds=2, **case.settings)
    decision = ensemble.output.decision(None, case.settings["target"])
    assert len(ensemble.trees) * 3 == len(read_model(case.model).trees)
    ours = decision.apply(walker.margins(ensemble, case.table)).score
    np.testing.assert_allclose(ours, answer.score, atol=2e-6)
    with pytest.raises(InputError, match="rounds is 7, but this model has 6"):
        read_model(case.model, rounds=7)


def test_an_early_stopped_model_has_the_rounds_of_its_own_class(tmp_path):
    case = zoo.build("xgboost stopped early")
    classifier, booster = case.model, case.model.get_booster()
    best, total = classifier.best_iteration + 1, booster.num_boosted_rounds()
    assert best < total
    for model, own in ((classifier, best), (booster, total)):
        model.save_model(tmp_path / "model.json")
        for given in (model, tmp_path / "model.json"):
            counts = [len(read_model(given, rounds=r).trees) for r in (None, "best", "all")]
            assert counts == [own, best, total]
    _, answer = predicted(booster, case.table)
    np.testing.assert_array_equal(answer.score, booster.inplace_predict(case.table))


def test_an_id_of_the_first_release_still_names_its_model():
    booster = zoo.build("xgboost stopped early").model.get_booster()
    then = read_model(booster, rounds="best")
    saved = replace(then.id, fingerprint=fingerprint_of_trees(then))
    assert read_model(booster).is_model(saved) and then.is_model(saved)
    assert not read_model(booster).is_model(then.id)
    assert not read_model(zoo.build("xgboost").model).is_model(saved)


def test_a_changed_decision_is_a_changed_model():
    table = pd.DataFrame(np.random.default_rng(0).random((100, 2)))
    one, other = (
        read_model(IsolationForest(n_estimators=3, contamination=share, random_state=0).fit(table))
        for share in (0.02, 0.2)
    )
    assert fingerprint_of_trees(one) == fingerprint_of_trees(other) and not one.is_model(other.id)
    model = zoo.build("catboost").model.copy()
    before = read_model(model)
    model.set_probability_threshold(0.8)
    assert not read_model(model).is_model(before.id)
    strict = replace(before, output=replace(before.output, class_thresholds=(0.3, 0.7)))
    assert not strict.is_model(before.id)
