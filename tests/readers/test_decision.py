import json
import math
import pickle

import numpy as np
import pytest
from sklearn import ensemble

from te2rules_spark.errors import InputError
from te2rules_spark.readers.bounds import float32_at_most, float32_below, values_read_as
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.load import read_model
from tests.readers import zoo

BINARY = Output("logistic", (0, 1))
GRADES = Output("softmax", ("low", "mid", "high"))


@pytest.mark.parametrize(
    ("output", "threshold", "target", "message"),
    [
        (Output("identity"), None, None, "Set threshold"),
        (Output("identity"), 3, 1, "has no classes"),
        (GRADES, None, None, "set target.*'low', 'mid', 'high'"),
        (GRADES, 0.5, "High", "target is 'High'.*'low', 'mid', 'high'"),
        (BINARY, 80, None, r"For 80%, use 0\.8"),
        (BINARY, -0.1, None, "must lie in"),
        (BINARY, None, 2, "classes are 0, 1"),
        (Output("probability", (0,)), None, None, "one class"),
    ],
)
def test_a_setting_that_does_not_fit_the_model_is_refused(output, threshold, target, message):
    with pytest.raises(InputError, match=message):
        output.decision(threshold, target)


@pytest.mark.parametrize(
    ("classes", "typed", "label"),
    [
        ((0, 1), "0", 0),
        ((0, 1), "true", 1),
        ((False, True), "False", False),
        ((False, True), 1, True),
        ((0.0, 1.0), "1", 1.0),
        (("1.0", "0.0"), 1, "1.0"),
        (("1", "01"), "01", "01"),
        ((1, -1), "-1", -1),
    ],
)
def test_a_target_is_found_however_it_is_typed(classes, typed, label):
    output = Output("logistic", classes)
    decision = output.decision(None, typed)
    assert decision.target == label and type(decision.target) is type(label)
    assert (
        output.decision(*json.loads(json.dumps([decision.threshold, decision.target]))) == decision
    )
    assert pickle.loads(pickle.dumps(decision)) == decision


def test_a_threshold_applies_to_the_targets_own_probability():
    margins = np.array([[-2.0], [0.0], [2.0]])
    verdicts = BINARY.decision(0.5, 0).apply(margins)
    assert verdicts.score == pytest.approx(1 / (1 + np.exp(margins[:, 0])))
    assert verdicts.flagged.tolist() == [True, False, False]
    assert verdicts.gap == pytest.approx([2, 0, 2])
    assert BINARY.decision(None, 0).apply(margins).flagged.tolist() == [True, True, False]


@pytest.mark.parametrize("output", [BINARY, GRADES], ids=["binary", "multiclass"])
def test_no_rows_and_huge_margins_give_verdicts(output):
    decision = output.decision(None, output.classes[0])
    width = 1 if output is BINARY else 3
    assert len(decision.apply(np.empty((0, width), np.float32)).flagged) == 0
    margins = np.array([[1e30, 0, 0], [-1e30, 0, 0]], np.float32)[:, :width]
    with np.errstate(invalid="raise", divide="raise", over="raise"):
        assert sorted(decision.apply(margins).score) == [0, 1]


@pytest.mark.parametrize(
    "make",
    [
        zoo.xgb(),
        zoo.lgbm(),
        zoo.sk(zoo.BOOSTING),
        zoo.sk(zoo.HIST),
        zoo.sk(ensemble.ExtraTreesClassifier),
    ],
    ids=["xgboost", "lightgbm", "gradient boosting", "hist boosting", "extra trees"],
)
def test_a_dead_heat_goes_to_the_class_that_the_library_picks(make):
    rows, labels = np.zeros((40, 1)), np.arange(40) % 2
    model = make(zoo.Size()).fit(rows, labels)
    read = read_model(model)
    margins = read.base + sum(tree.value[0] for tree in read.trees).astype(read.base.dtype)
    verdicts = read.output.decision().apply(margins[None])
    assert verdicts.score[0] == 0.5
    assert verdicts.flagged[0] == model.predict(rows)[0]


def test_a_float32_bound_parts_the_doubles_exactly_as_the_cast_does():
    bits = np.random.default_rng(0).integers(0, 2**32, 20_000, dtype=np.uint32).view(np.float32)
    largest = np.finfo(np.float32).max
    thresholds = np.append(bits[np.isfinite(bits)], np.float32([0, 1, 0.6, largest, -largest]))
    for bounds, goes_left in ((float32_at_most, np.less_equal), (float32_below, np.less)):
        bound = bounds(thresholds)
        assert np.isfinite(bound).all()
        with np.errstate(over="ignore"):
            assert goes_left(bound.astype(np.float32), thresholds).all()
            assert not goes_left(np.nextafter(bound, np.inf).astype(np.float32), thresholds).any()


def test_a_stand_in_for_missing_spans_what_the_library_rounds_to_it():
    low, high = values_read_as(-999.1, float32=True)
    assert low < -999.09999 <= high and not low < -999.1001 <= high
    assert values_read_as(-999.1, float32=False) == (math.nextafter(-999.1, -math.inf), -999.1)
