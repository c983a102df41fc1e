"""Models in a real, local MLflow store."""

import pytest

from te2rules_spark.errors import InputError
from te2rules_spark.readers.load import read_model
from tests.readers import spark_zoo, zoo
from tests.readers.test_traps import flagged_rows

pytestmark = pytest.mark.filterwarnings("ignore")
NO_REQUIREMENTS = {"pip_requirements": []}  # inferring them starts a process


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_DFS_TMP", str(folder / "dfs"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/store.db")
        patch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{folder}/store.db")
        library = pytest.importorskip("mlflow", "3")
        library.set_tracking_uri(f"sqlite:///{folder}/store.db")
        experiment = library.create_experiment("models", (folder / "artifacts").as_uri())
        with library.start_run(experiment_id=experiment):
            yield library
        library.set_tracking_uri(None)


def test_every_kind_of_uri_finds_the_model(mlflow):
    model = zoo.build("xgboost categories").model
    logged = mlflow.xgboost.log_model(
        model, name="risk", registered_model_name="risk", **NO_REQUIREMENTS
    )
    mlflow.MlflowClient().set_registered_model_alias("risk", "champion", 1)
    for uri in (logged.model_uri, f"runs:/{logged.run_id}/risk", "models:/risk/1"):
        assert read_model(uri).id == read_model(model).id
    assert read_model("models:/risk@champion").source == "models:/risk/1"
    assert read_model(mlflow.pyfunc.load_model(logged.model_uri)).id == read_model(model).id
    with pytest.raises(InputError, match="cannot fetch models:/risk@absent"):
        read_model("models:/risk@absent")


@pytest.mark.parametrize(
    ("flavor", "kind"), [("xgboost", "xgboost"), ("catboost", "catboost"), ("lightgbm", "lightgbm")]
)
def test_a_saved_folder_is_read_without_unpickling(mlflow, flavor, kind, tmp_path):
    model = zoo.build(kind).model
    saved = getattr(model, "booster_", model)
    getattr(mlflow, flavor).save_model(saved, tmp_path / "model", **NO_REQUIREMENTS)
    assert read_model(tmp_path / "model").id == read_model(saved).id


def test_a_pickled_model_needs_the_flag(mlflow):
    model = zoo.build("one-hot forest").model
    uri = mlflow.sklearn.log_model(
        model, name="forest", serialization_format="cloudpickle", **NO_REQUIREMENTS
    ).model_uri
    with pytest.raises(InputError, match=f"^{uri}.*--allow-pickle"):
        read_model(uri)
    assert read_model(uri, allow_pickle=True).id == read_model(model).id


@pytest.mark.parametrize("kind", ["one-hot forest", "hist boosting", "lightgbm", "xgboost"])
def test_a_skops_file_of_known_types_needs_no_flag(kind, tmp_path):
    model = zoo.build(kind).model
    pytest.importorskip("skops.io").dump(model, tmp_path / "model.skops")
    assert read_model(tmp_path / "model.skops").id == read_model(model).id


class HomeMade(zoo.FOREST):
    pass


def test_a_skops_file_of_other_types_needs_the_flag(tmp_path):
    pytest.importorskip("skops.io").dump(HomeMade(), tmp_path / "model.skops")
    with pytest.raises(InputError, match=r"HomeMade.*--allow-pickle"):
        read_model(tmp_path / "model.skops")


def test_the_signature_names_the_inputs_of_a_model_trained_on_an_array(mlflow, tmp_path):
    table, risk = zoo.accounts(50)
    table = zoo.complete(table)
    model = zoo.xgb()(zoo.Size()).fit(table.to_numpy(), risk > 3)
    signature = mlflow.models.infer_signature(table)
    mlflow.xgboost.save_model(model, tmp_path / "model", signature=signature, **NO_REQUIREMENTS)
    served, shuffled = mlflow.pyfunc.load_model(tmp_path / "model"), table[zoo.NUMBERS[::-1]]
    for given in (tmp_path / "model", served):
        assert [feature.name for feature in read_model(given).features] == zoo.NUMBERS
        assert flagged_rows(given, shuffled) == served.predict(shuffled).nonzero()[0].tolist()


def test_an_early_stopped_booster_is_read_as_it_is_served(mlflow, tmp_path):
    case = zoo.build("xgboost stopped early")
    mlflow.xgboost.save_model(case.model.get_booster(), tmp_path / "model", **NO_REQUIREMENTS)
    served = mlflow.pyfunc.load_model(tmp_path / "model")
    flagged = (served.predict(case.table) > 0.5).nonzero()[0].tolist()
    assert (
        flagged_rows(served, case.table) == flagged_rows(tmp_path / "model", case.table) == flagged
    )


def test_a_feature_store_model_is_read_as_the_model_inside_it(mlflow, tmp_path):
    model = zoo.build("xgboost").model
    mlflow.xgboost.save_model(model, tmp_path / "feature_store/raw_model", **NO_REQUIREMENTS)
    loader = {"loader_module": "databricks.feature_store.mlflow_model"}
    data = str(tmp_path / "feature_store")
    mlflow.pyfunc.save_model(tmp_path / "model", data_path=data, **loader, **NO_REQUIREMENTS)
    assert read_model(tmp_path / "model").id == read_model(model).id


def test_a_loaded_model_of_the_users_own_code_is_refused_with_a_way_out(mlflow, tmp_path):
    class Scorer(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input):
            return model_input.amount > 0.5

    mlflow.pyfunc.save_model(tmp_path / "model", python_model=Scorer(), **NO_REQUIREMENTS)
    with pytest.raises(InputError, match=r"hides its trees.*prediction_col"):
        read_model(mlflow.pyfunc.load_model(tmp_path / "model"))


def test_a_model_that_is_only_python_code_is_refused(mlflow, tmp_path):
    mlflow.pyfunc.save_model(
        tmp_path / "model", loader_module="scoring", data_path=__file__, **NO_REQUIREMENTS
    )
    with pytest.raises(InputError, match="only the flavors python_function"):
        read_model(tmp_path / "model", allow_pickle=True)


@pytest.mark.classic_only
def test_a_logged_spark_pipeline_can_still_run_its_stages(mlflow, spark):
    case = spark_zoo.build("scaled gbt regressor", spark)
    uri = mlflow.spark.log_model(case.model, "pipeline", **NO_REQUIREMENTS).model_uri
    ensemble = read_model(uri, spark=spark)
    assert ensemble.id == read_model(case.model).id
    assert (
        ensemble.former().prepare(spark_zoo.to_spark(spark, case.table.head(3))).first().scaled.size
        == 5
    )
