"""Pipeline steps at the edges of what they take, and those that rules cannot follow."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer

from te2rules_spark.errors import InputError
from te2rules_spark.readers.load import read_model
from tests.readers import zoo
from tests.readers.test_categories import SIZE, check
from tests.readers.test_readers import assert_agrees
from tests.readers.test_traps import flagged_rows


def test_a_value_of_which_a_step_makes_nan_is_missing_or_refused():
    case = zoo.build("log xgboost")
    table = case.table.assign(amount=case.table.amount.mask(case.table.visits > 3, -999))
    with np.errstate(invalid="ignore"):
        assert flagged_rows(case.model, table) == np.flatnonzero(case.predict(table)[1]).tolist()
    with pytest.raises(InputError, match="'amount' holds -999, of which the pipeline's steps"):
        flagged_rows(zoo.build("filled log forest").model, table)


def test_an_imputers_own_stand_in_is_missing_to_the_rules():
    imputer = SimpleImputer(missing_values=-999, add_indicator=True)
    case = zoo.sklearn_style(zoo.after(imputer, final=zoo.xgb()), zoo.with_sentinel, "flags", SIZE)
    assert_agrees(zoo.read(case), case, case.table)


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "int64"])
def test_a_step_rounds_in_the_columns_own_type(dtype):
    check(zoo.after(zoo.LOG, final=zoo.xgb()), lambda table: table[["visits"]].astype(dtype), 0)


def test_a_column_of_both_none_and_nan_is_refused_where_the_pipeline_tells_them_apart():
    case = zoo.build("one-hot none")
    table = case.table.copy()
    table.loc[0, "country"] = np.nan
    with pytest.raises(InputError, match="both None and NaN"):
        flagged_rows(case.model, table)


@pytest.mark.parametrize(
    ("function", "message"),
    [(np.sin, "rises and falls"), (lambda table: table - table.mean(), "other rows")],
)
def test_a_function_that_bounds_cannot_follow_is_refused(function, message):
    make = zoo.after(FunctionTransformer(function), final=zoo.xgb())
    with pytest.raises(InputError, match=message + r".*pipeline\[-1\]"):
        read_model(zoo.sklearn_style(make, zoo.complete, "flags", SIZE).model)


def test_a_frozen_model_is_read_inside_its_calibration():
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    inner = zoo.build("one-hot rare").model
    check(lambda _: CalibratedClassifierCV(frozen(inner)), zoo.everything)
