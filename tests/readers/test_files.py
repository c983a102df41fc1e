"""Saved models read like fitted ones, and what cannot be read is refused by name."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn import ensemble, linear_model
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from te2rules_spark.errors import InputError
from te2rules_spark.readers.load import read_model
from tests.readers import zoo

SIZE = zoo.Size(rows=100, trees=2)
TABLE, RISK = zoo.accounts(SIZE.rows)
ROWS, FLAGS = zoo.complete(TABLE), zoo.labels(RISK, "flags")[0]

SAVED = [
    ("xgboost", "model.json"),
    ("xgboost categories", "model.json"),
    ("xgboost categories", "model.ubj"),
    ("xgboost zero missing", "model.ubj"),
    ("xgboost dart", "model.json"),
    ("xgboost pruned", "model.json"),
    ("xgboost stopped early", "model.json"),
    ("xgboost forest", "model.ubj"),
    ("xgboost regressor", "model.json"),
    ("lightgbm ordered category", "model.txt"),
    ("lightgbm one against rest", "model.txt"),
    ("catboost", "model.cbm"),
    ("catboost multiclass", "model.json"),
]


def save(kind, path):
    model = zoo.build(kind).model
    if kind.startswith("catboost"):
        model.save_model(str(path), format=path.suffix[1:])
    else:
        getattr(model, "booster_", model).save_model(str(path))
    return model


@pytest.mark.parametrize(("kind", "name"), SAVED)
def test_a_saved_model_reads_like_the_fitted_one(kind, name, tmp_path):
    fitted = read_model(save(kind, tmp_path / name))
    saved = read_model((tmp_path / name).rename(tmp_path / "any.name"), missing=fitted.missing)
    assert (saved.id, saved.output, saved.features) == (fitted.id, fitted.output, fitted.features)


@pytest.mark.parametrize(("kind", "name"), SAVED[1:3] + SAVED[-4:])
def test_a_file_cut_short_is_refused(kind, name, tmp_path):
    save(kind, tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    ends = [len(whole) * tenths // 10 for tenths in range(1, 10)] + [len(whole) - 3]
    for end in ends + ([whole.index(b"pandas_categ") + 9] if name == "model.txt" else []):
        (tmp_path / name).write_bytes(whole[:end])
        with pytest.raises(InputError, match="cut short or damaged"):
            read_model(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a model file"),
        (b"id,amount\n1,2\n", "not a model file"),
        (b'{"rules": []}', "not a model file"),
        (b'[{"nodeid": 0}]', "not as a dump"),
        (b'{"tree_info": []}', "LightGBM's JSON dump"),
        (b"binf\0\0\0?", "legacy binary.*XGBoost 3.0 or older|XGBoost cannot load"),
    ],
)
def test_another_kind_of_file_is_refused(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_model(tmp_path / "file")


def test_an_absent_file_and_a_folder_without_a_model_are_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.json"):
        read_model(tmp_path / "absent.json")
    with pytest.raises(InputError, match="holds no saved Spark ML or MLflow model"):
        read_model(tmp_path)


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_loaded_only_on_request(tmp_path):
    file, mark = tmp_path / "model.bin", tmp_path / "mark"
    file.write_bytes(pickle.dumps(LeavesAMark(mark)))
    with pytest.raises(InputError, match="--allow-pickle"):
        read_model(file)
    assert not mark.exists()
    model = zoo.build("one-hot forest").model
    file.write_bytes(pickle.dumps(model))
    assert read_model(file, allow_pickle=True).id == read_model(model).id


def test_an_xgboost_file_is_read_with_no_model_library(tmp_path):
    save("xgboost", tmp_path / "model.json")
    libraries = {"xgboost", "lightgbm", "sklearn", "catboost", "pyspark", "mlflow"}
    code = (
        "import sys; from te2rules_spark.readers.load import read_model; read_model(sys.argv[1]); "
        f"print(*{libraries} & set(sys.modules))"
    )
    run = [sys.executable, "-c", code, tmp_path / "model.json"]
    assert subprocess.run(run, capture_output=True, check=True, text=True).stdout.strip() == ""


def fitted(make, rows=ROWS, labels=FLAGS, **options):
    return lambda: make(SIZE).fit(rows, labels, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (fitted(zoo.xgb(booster="gblinear")), "gblinear booster"),
        (fitted(zoo.xgb(), labels=np.c_[FLAGS, FLAGS]), "2 targets"),
        (
            fitted(zoo.xgb(multi_strategy="multi_output_tree"), labels=TABLE.plan // 10 - 1),
            "vector",
        ),
        (fitted(zoo.lgbm(linear_tree=True)), "linear trees"),
        (fitted(zoo.cat("CatBoostRegressor", loss_function="RMSEWithUncertainty")), "Uncertainty"),
        (fitted(zoo.sk(zoo.FOREST), labels=np.c_[FLAGS, FLAGS]), "2 targets"),
        (fitted(zoo.sk(zoo.BOOSTING, init=linear_model.LogisticRegression())), "own init"),
        (fitted(lambda _: linear_model.LogisticRegression()), "type LogisticRegression"),
        (fitted(lambda _: ensemble.AdaBoostRegressor(n_estimators=2)), "AdaBoostRegressor"),
        (fitted(lambda size: make_pipeline(PCA(), zoo.xgb()(size))), "PCA, which mixes"),
        (lambda: zoo.xgb()(SIZE), "XGBClassifier is not fitted"),
        (lambda: zoo.lgbm()(SIZE), "LGBMClassifier is not fitted"),
        (lambda: zoo.cat()(SIZE), "CatBoostClassifier is not fitted"),
        (lambda: zoo.piped(zoo.ONE_HOT, zoo.sk(zoo.FOREST))(SIZE), "is not fitted"),
        (lambda: pytest.importorskip("xgboost").Booster(), "not fitted"),
        (lambda: ROWS, "type DataFrame"),
        (lambda: None, "type NoneType"),
    ],
)
def test_a_model_that_rules_cannot_state_is_refused_by_name(build, message):
    model = build()
    with pytest.raises(InputError, match=message):
        read_model(model)


def test_scikit_learns_own_categorical_splits_are_refused():
    pytest.importorskip("sklearn", "1.10")
    model = zoo.sk(zoo.FOREST, categorical_features=["plan"])(SIZE).fit(TABLE[["plan"]], FLAGS)
    with pytest.raises(InputError, match="categorical_features"):
        read_model(model)


def test_a_grid_search_is_read_as_its_best_model():
    search = GridSearchCV(zoo.xgb()(SIZE), {"max_depth": [1, 2]}, cv=2).fit(ROWS, FLAGS)
    assert read_model(search).id == read_model(search.best_estimator_).id


def edited(kind, tmp_path, edit):
    """An XGBoost model as another release would have written it."""
    model = save(kind, tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_bytes())
    edit(document["learner"])
    (tmp_path / "model.json").write_text(json.dumps(document))
    return read_model(tmp_path / "model.json"), read_model(model)


@pytest.mark.parametrize("spelling", ["{}", "[{}]"])
def test_base_score_is_read_as_a_number_or_a_list(spelling, tmp_path):
    def respell(learner):
        parameters = learner["learner_model_param"]
        parameters["base_score"] = spelling.format(parameters["base_score"].strip("[]"))

    saved, model = edited("xgboost", tmp_path, respell)
    assert saved.id == model.id


@pytest.mark.parametrize("inside_model", [False, True])
def test_dart_weights_are_found_where_later_releases_put_them(inside_model, tmp_path):
    def move(learner):
        booster = learner["gradient_booster"]
        model = booster.get("gbtree", booster)["model"]
        weights = booster.get("weight_drop") or model.pop("weight_drop")
        learner["gradient_booster"] = booster = {"name": "gbtree", "model": model}
        (model if inside_model else booster)["weight_drop"] = weights

    saved, model = edited("xgboost dart", tmp_path, move)
    assert saved.id == model.id


def test_an_unknown_objective_or_kind_of_split_is_refused(tmp_path):
    with pytest.raises(InputError, match="objective reg:novel"):
        edited("xgboost", tmp_path, lambda learner: learner["objective"].update(name="reg:novel"))

    def novel_split(learner):
        learner["gradient_booster"]["model"]["trees"][0]["split_type"][0] = 2

    with pytest.raises(InputError, match="kind of split"):
        edited("xgboost", tmp_path, novel_split)


def test_json_from_before_categorical_splits_is_read(tmp_path):
    def as_in_1_2(learner):
        for tree in learner["gradient_booster"]["model"]["trees"]:
            for key in [key for key in tree if key.startswith(("categories", "split_type"))]:
                del tree[key]

    saved, model = edited("xgboost", tmp_path, as_in_1_2)
    assert saved.id == model.id


def test_an_expectile_regressor_predicts_its_margin(tmp_path):
    def rename(learner):
        learner["objective"]["name"] = "reg:expectileerror"

    saved, model = edited("xgboost regressor", tmp_path, rename)
    assert saved.id == model.id


@pytest.mark.filterwarnings("ignore")
def test_a_legacy_file_is_read_where_the_installed_xgboost_loads_it(tmp_path):
    if not pytest.importorskip("xgboost").__version__.startswith("2."):
        pytest.skip("later releases do not write the legacy format")
    booster = zoo.build("xgboost").model.get_booster()
    (tmp_path / "model.xgb").write_bytes(booster.save_raw("deprecated"))
    assert read_model(tmp_path / "model.xgb").id == read_model(booster).id


@pytest.mark.parametrize("marker", ["end of trees\n", ""])
def test_a_lightgbm_file_from_before_parameters_were_saved_is_read(marker, tmp_path):
    model = zoo.build("lightgbm categories").model
    text = re.sub(r"(?s)parameters:.*end of parameters\n", "", model.booster_.model_to_string())
    text = text.replace("end of trees\n", marker).replace("feature_imp", "feature imp")
    (tmp_path / "model.txt").write_text(text)
    assert read_model(tmp_path / "model.txt").id == read_model(model).id
