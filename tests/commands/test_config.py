from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from te2rules_spark import RuleList
from te2rules_spark.api.keywords import settings_of
from te2rules_spark.cli.config import job_options
from te2rules_spark.cli.flags import parse_flags
from te2rules_spark.cli.options import JOBS
from te2rules_spark.cli.why_options import WhyOptions
from te2rules_spark.errors import InputError
from te2rules_spark.settings import Settings

CONF = Path(__file__).parents[2] / "conf"
BASE = "model: m.json\ndata: d.parquet\nout: o\n"


@pytest.fixture
def options(tmp_path):
    def build(text, *argv, job="mine"):
        path = tmp_path / "job.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        flags = parse_flags([job, *argv])
        return job_options(flags.pop("command"), flags, str(path))

    return build


def test_every_setting_means_the_same_as_a_flag_and_as_a_key(options):
    settings = {
        "min_precision": ("0.9", 0.9),
        "max_rules": ("all", None),
        "max_conditions": ("4", 4),
        "method": ("paper", "paper"),
        "num_stages": ("3", 3),
        "threshold": ("0.7", 0.7),
        "target": ("fraud", "fraud"),
        "prediction_col": ("flag", "flag"),
        "categories": ('{"c": [NO, "1", 2]}', {"c": ["NO", "1", 2]}),
        "feature_cols": ("[a]", ["a"]),
        "missing": ("-999", -999),
        "rounds": ("30", 30),
        "features": (
            "{a: {label: A}}",
            Settings(features={"a": {"label": "A"}}).model_dump()["features"],
        ),
        "drivers": ("all", "all"),
        "counterfactuals": ("false", False),
        "population": ("false", False),
        "min_support": ("5", 5),
        "time_limit": ("60", 60),
        "seed": ("7", 7),
    }
    assert {*settings, "top"} == set(Settings.model_fields)  # It excludes threshold.
    keys = "".join(f"{name}: {text}\n" for name, (text, _) in settings.items())
    flags = [
        f"--{name.replace('_', '-')}={text.strip('[]')}" for name, (text, _) in settings.items()
    ]
    expected = {name: value for name, (_, value) in settings.items()}
    assert options(BASE + keys).settings() == options(BASE, *flags).settings() == expected


def test_flags_win_over_the_section_which_wins_over_the_top(options):
    text = (
        BASE
        + "seed: 1\nmin_support: 1\nmax_rules: 1\nmlflow: yes\nmine:\n  seed: 2\n  max_rules: 2"
    )
    given = options(text, "--seed", "3", "--mlflow", "false")
    assert given.settings() == {"seed": 3, "max_rules": 2, "min_support": 1}
    assert given.mlflow is False


def test_every_mistake_is_reported_at_once_even_in_another_jobs_section(options):
    text = "model: m\nmin_precison: 1\nmine:\n  max_rules: 0\nexplain:\n  id_cols: a\n  seed: -1"
    with pytest.raises(InputError) as caught:
        options(text, "--min-precision", "95")
    for part in (
        "min_precison is not a setting. Did you mean min_precision?",
        "For 95%, use 0.95",
        "max_rules is 0",
        "data is required",
        "Under explain: id_cols is not a setting. Did you mean id_col?",
        "Under explain: seed is -1",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 5 .* seed is set twice"),
        ("mine:\n\tseed: 1", "line 5 is not valid YAML"),
        ("mine: 3", "mine must hold indented lines"),
        ("where: day = '{run_date}'", "where holds {run_date}, so run_date is required"),
        ("run_date: 01/02/2027", "must be YYYY-MM-DD"),
        ("run_date: 2027-02-30", "run_date is '2027-02-30'"),
        ("holdout: 20", r"a share in \(0, 1\)"),
        ("holdout_where: a = 1", "holdout is required"),
        ("engine: local\nrules: file:///rules", "rules is a URI, which needs Spark"),
        ("min_fidelity: 97", "min_fidelity is 97"),
    ],
)
def test_a_bad_config_names_its_cause(options, text, message):
    with pytest.raises(InputError, match=message):
        options(BASE + text)


def test_a_table_needs_a_format_and_a_date(options):
    with pytest.raises(InputError, match=r"table_format is required.\n.*run_date is required"):
        options(BASE + "rules: r\nid_col: id\ntable: t", job="explain")


@pytest.mark.parametrize(
    ("job", "text", "flags", "message"),
    [
        ("evaluate", "", ["--max-rules=5"], "max_rules has no effect on evaluate"),
        ("evaluate", "evaluate: {time_limit: 5}", [], "time_limit has no effect on evaluate"),
        ("mine", "evaluate: {method: paper}", [], "Under evaluate: method has no effect"),
        ("explain", "", ["--method=paper"], "method has no effect on explain without refresh"),
        ("explain", "", ["--date-col=day"], "date_col is set, so table is required"),
    ],
)
def test_what_means_nothing_to_a_job_is_refused(options, job, text, flags, message):
    with pytest.raises(InputError, match=message):
        options(BASE + "rules: r\nid_col: id\n" + text, *flags, job=job)


def test_a_job_takes_the_settings_of_its_call_and_the_top_may_hold_others(options):
    everything, explain = set(Settings.model_fields), JOBS["explain"]
    assert everything - JOBS["evaluate"].unused == set(settings_of(RuleList.evaluate))
    assert everything - explain.only_for_refresh == set(settings_of(RuleList.explaining))
    assert everything - WhyOptions.unused == set(settings_of(RuleList.why))
    assert options(BASE + "rules: r\nmax_rules: 5", job="evaluate").settings() == {}


def test_yaml_does_not_guess(options):
    given = options(BASE + "categories: {c: [NO, on, 010, 1:30, 2027-01-02, 1_0, 3, true]}")
    assert given.categories == {"c": ["NO", "on", "010", "1:30", "2027-01-02", "1_0", 3, True]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(options, encoding):
    text = (BASE + "where: größe > 1\n").replace("\n", "\r\n")
    assert options(text.encode(encoding)).where == "größe > 1"


def test_the_run_date_fills_paths_and_where_and_leaves_other_braces(options):
    text = "model: m\nout: o/{run_date}\ndata: d/{run_date:%Y/%m}/{a,b}\nwhere: d = '{run_date}'"
    given = options(text, "--run-date", "2027-01-02")
    assert (given.out, given.data) == ("o/2027-01-02", "d/2027/01/{a,b}")
    assert given.where == "d = '2027-01-02'"


def test_yesterday_is_in_utc(options):
    before = datetime.now(timezone.utc).date()
    day = options(BASE, "--run-date", "yesterday").run_date + timedelta(days=1)
    assert before <= day <= datetime.now(timezone.utc).date()


def test_the_example_configs_are_valid():
    settings = job_options("mine", {}, str(CONF / "mine.yaml")).settings()
    assert settings.items() <= Settings(population=True).model_dump().items()
    for job in JOBS:
        given = job_options(job, {"run_date": "2027-01-02"}, str(CONF / "nightly.yaml"))
        assert given.where == "snapshot_date = '2027-01-02'"
        assert given.population and given.min_list_precision > 0.73 and given.min_explained


def test_top_and_threshold_take_each_others_place(options):
    assert options(BASE + "threshold: 0.7\n", "--top=0.01").settings() == {"top": 0.01}
    assert options(BASE + "top: 0.01\nmine: {threshold: 0.7}\n").settings() == {"threshold": 0.7}
    with pytest.raises(InputError, match="threshold is set too"):
        options(BASE, "--top=0.01", "--threshold=0.7")


def test_the_manual_names_every_option():
    manual = (CONF.parent / "docs" / "commands.md").read_text()
    names = {name for schema in JOBS.values() for name in schema.model_fields}
    assert not {name for name in names - set(Settings.model_fields) if f"`{name}`" not in manual}
