"""The review notebook, from mining to exported SQL."""

import pyarrow as pa

from te2rules_spark.demo.accounts import make_accounts, model_input
from tests import naive
from tests.notebooks.test_notebooks import run_notebook  # noqa: F401
from tests.rules.databases import in_duckdb

ROWS = 8000


def test_review(run_notebook, capsys):  # noqa: F811
    names = run_notebook("review", rows=ROWS)
    shown, tonight = capsys.readouterr().out, make_accounts(ROWS, seed=1, start=ROWS)
    counted, refreshed = names["counted"], names["refreshed"]
    naive.assert_counts_are_exact(
        counted, tonight, names["model"].predict(model_input(tonight)) == 1
    )
    assert counted[-1].counts.support == len(tonight.query(names["own"])) > 0
    assert counted.segments["rows"].sum() == ROWS
    assert "not counted yet" in shown and repr(names["changes"]) in shown
    query = (
        f"SELECT rule_id FROM ({refreshed.to_sql('t', dialect='duckdb')}) WHERE rule_id NOT NULL"
    )
    matched = in_duckdb(pa.Table.from_pandas(tonight), query)
    assert len(matched) == refreshed.fidelity.covered + refreshed.fidelity.wrongly_matched
