from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from te2rules_spark.cli.tables.where import arrow_filter
from te2rules_spark.errors import InputError

NAN = float("nan")
TABLE = pa.table(
    {
        "id": range(5),
        "n": pa.array([1, 2, 3, None, -4], pa.int8()),
        "x": [0.5, NAN, None, 2.0, -1e-6],
        "f": pa.array([0.1, 0.5, None, NAN, 3], pa.float32()),
        "price": pa.array([Decimal("1.10"), Decimal("2.25"), None, Decimal(0), Decimal(9)]),
        "Country code": pa.array(["DE", "NA", None, "de", "or"]).dictionary_encode(),
        "ok": [True, False, None, True, False],
        "day": [date(2027, 1, d) for d in (1, 2, 2, 3)] + [None],
        "text_day": ["2027-01-01", "2027-01-02", None, "2027-01-02", "2027-01-03"],
        "at": pa.array([datetime(2027, 1, d, 12) for d in range(1, 6)], pa.timestamp("us", "UTC")),
    }
)
CONDITIONS = [
    "n = 2",
    "N <> 2",
    "n>=-4 and n<2.5",
    "n < 1000",
    "n = '3'",
    "not n between 2 and 3",
    "n NOT IN (1, 3)",
    "n in (1, 3) or x is null",
    "x > 1",
    "not (x > 1)",
    "x <= 1e-7",
    "x != 2",
    "x is not null",
    "f <= 0.1",
    "f >= 0.5",
    "price > 1.1",
    "price = 9",
    "`Country code` = 'DE' or `Country code` = \"or\"",
    "`Country code` not like '_E'",
    "`Country code` > 'NA'",
    "ok",
    "not ok or n = 1 and x > 9",
    "ok = false",
    "not not (ok)",
    "not x between -1e-6 and .5",
    "x not in (2, 0.5) -- a remark",
    "day = '2027-01-02'",
    "day >= DATE '2027-01-02'",
    "text_day = '2027-01-02'",
    "at > '2027-01-03 00:00:00'",
]


def test_the_local_engine_picks_the_rows_that_spark_picks(spark, tmp_path):
    pq.write_table(TABLE, tmp_path / "t.parquet")
    verdicts = spark.read.parquet(str(tmp_path / "t.parquet")).selectExpr(*CONDITIONS).collect()
    for i, where in enumerate(CONDITIONS):
        ours = TABLE.filter(arrow_filter(where, TABLE.schema))["id"].to_pylist()
        assert ours == [row for row, verdict in enumerate(verdicts) if verdict[i]], where


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("lower(text_day) = 'a'", "at LOWER"),
        ("n + 1 > 2", r"at n \+ 1"),
        ("n = x", "at x"),
        ("n = 2027-01-02", "at 2027 - 01"),
        ("text_day = 'it''s'", "at CONCAT"),
        ("(n = 1", "not one whole SQL condition"),
        ("n = 1; n = 2", "not one whole SQL condition"),
        ("n = 1 order by x", "not one whole SQL condition"),
        ("n in (select 1)", "cannot follow"),
        ("exists (select * from read_csv('a.csv'))", "cannot follow"),
        (r"text_day like '%\_'", "cannot follow"),
        ("n between 1 and x", "at x"),
        ("n = null", "at NULL"),
        ("absent = 1", "names the column absent"),
        ("day = 'soon'", "compares day"),
        ("n = 'many'", "compares n"),
    ],
)
def test_anything_else_is_refused(where, message):
    with pytest.raises(InputError, match=message):
        arrow_filter(where, TABLE.schema)
