"""Reading tables. Each case runs on both engines, against values written out by hand."""

import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.reader import TableReader
from te2rules_spark.cli.tables.spark_errors import input_errors
from te2rules_spark.errors import InputError
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.ensemble import Ensemble, Feature, Tree

FEATURES = (
    Feature("a.mount"),
    Feature("größe"),
    Feature("country", categories=("NA", "DE", 'a "b",\nc\\')),
    Feature("tier", categories=(1, 2)),
)
STUMPS = tuple(
    Tree(np.array([1, -1, -1]), np.array([2, -1, -1]), np.full(3, i), *[np.zeros(3)] * 4)
    for i in range(len(FEATURES))
)
MODEL = Ensemble("", FEATURES, STUMPS, np.zeros(1), Output("identity"))
NEEDS = Needs(MODEL, None, None, None, verbatim=["id"])
HEADER = "id,a.mount,größe,country,tier,year\n"
CSV = HEADER + '007,1.5,true,NA,1,2026\n08, -2E3 ,FALSE,"a ""b"",\nc\\",2.0,2027.5\n9,,,"",,\n'
ROW = "007,1.5,true,NA,1,2026\n"
ROWS = [
    ["007", 1.5, True, "NA", 1],
    ["08", -2000.0, False, 'a "b",\nc\\', 2],
    ["9", None, None, None, None],
]


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def read(request, tmp_path):
    spark = request.getfixturevalue("spark") if request.param == "spark" else None

    def read(files, source=None, where=None, format=None, **reader_options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        data = str(tmp_path / (source or next(iter(files))))
        with input_errors():
            table = TableReader(NEEDS, spark, data, format, reader_options).read(data, where)
            rows = [row.asDict() for row in table.collect()] if spark else table.to_pylist()
        names = ["id", *(feature.name for feature in FEATURES)]
        return sorted([row[name] for name in names if name in row] for row in rows)

    return read


def test_ids_and_categories_stay_text_and_numbers_parse(read):
    assert repr(read({"a.csv": CSV})) == repr(ROWS)


def test_a_file_from_a_spreadsheet(read):
    text = "\ufeffid;a.mount;größe;;country;tier\r\n007;1,5;TRUE;x;NA;1\r\n;;;;;\r\n\r\n"
    assert read({"a [1].csv": text}, decimal=",") == ROWS[:1]


def test_padding_and_the_case_of_names_do_not_matter(read):
    assert read({"a.csv": "ID, A.Mount, GRÖßE , country, tier\n007, 1.5, true, NA , 1"}) == ROWS[:1]


def test_a_header_in_words_finds_the_names_with_underscores():
    model = replace(MODEL, features=(Feature("age_days"), Feature("is_new")))
    needs = replace(NEEDS, ensemble=model, verbatim=["account_id"])
    header = ["Account Id", "age days", "Is New", "is_new", "Zip Code"]
    assert needs.spelled(header) == ["account_id", "age_days", "Is New", "is_new", "Zip Code"]
    lightgbm = replace(needs, ensemble=replace(model, underscores_spaces=True))
    assert lightgbm.spelled(header)[:2] == ["account_id", "age days"]
    pipeline = replace(needs, ensemble=replace(model, prepare=lambda frame: frame))
    assert pipeline.spelled(header) == header


def test_bytes_in_another_encoding_do_no_harm_in_a_column_that_is_not_read(read):
    assert read({"a.csv": (HEADER + ROW).encode().replace(b"2026", b"\xe9t\xe9")}) == ROWS[:1]


def test_a_windows_line_in_a_unix_file(read):
    assert read({"a.csv": "a.mount,id\n1,007\r\n2,08\n"}) == [["007", 1.0], ["08", 2.0]]


@pytest.mark.parametrize(
    "text",
    [
        "Accounts, January\n\n,,,,,\n" + HEADER + ROW * 2,
        "sep=;\r\n" + (HEADER + ROW * 2).replace(",", ";").replace("1.5", "1,5"),
        HEADER + ROW + "   \n" + ROW,
        HEADER.replace("\n", "\r\n") + ROW + ROW.replace("2026\n", '"2026"\r\n\r\n'),
        (HEADER + ROW * 2).replace("\n", "\r"),
    ],
    ids=["title", "sep line and decimal comma", "line of spaces", "mixed endings", "old Mac"],
)
def test_a_form_that_is_not_ambiguous_is_read(read, text):
    assert read({"a.csv": text}) == ROWS[:1] * 2


def test_words_for_missing_are_missing_only_where_text_cannot_be_meant(read):
    assert read({"a.csv": HEADER + "n/a,n/a,NULL,NA,#N/A,\n"}) == [["n/a", None, None, "NA", None]]


def test_the_user_can_vouch_for_a_long_value_and_for_an_account_named_total(read):
    long_note = HEADER + ROW.replace("2026", f'"see\n{ROW}"')
    assert read({"a.csv": long_note}, multiLine="true") == ROWS[:1]
    total = {"b.csv": HEADER + ROW + "Total,1.5,,,,\n"}
    assert read(total, where="id <> 'Total'") == read(total, where="year = 2026") == ROWS[:1]
    assert len(read(total, where="id is not null")) == 2


def test_a_row_with_a_known_category_is_an_account_whatever_its_name(read):
    assert read({"a.csv": HEADER + ROW + "Sum,2,true,DE,1,\n"})[1] == ["Sum", 2.0, True, "DE", 1]


@pytest.mark.parametrize("where", [None, "tier is null or tier = 1"])
def test_a_row_of_totals_without_a_label_is_found_at_the_end_of_a_long_file(read, where):
    rows = "".join(f"{n},{n % 7 - 1},{n % 5},DE,{1 + n % 2},\n" for n in range(7_000))
    assert len(read({"a.csv": HEADER + rows + "big,9e9,9,DE,1,\n"}, where=where)) > 3_500
    with pytest.raises(InputError, match="row of totals"):
        read({"b.csv": HEADER + rows + ",14000,14000,,,\n"}, where=where)


def test_a_very_wide_file(read):
    others = "".join(f",x{n}" for n in range(300))
    assert read({"a.csv": f"{HEADER[:-1]}{others}\n{ROW[:-1]}{others}\n"}) == ROWS[:1]


def test_reader_options_are_checked(read):
    files = {"a.csv": (HEADER + ROW).replace(",", "\x01")}
    assert read(files, delimiter="\x01", header="TRUE") == ROWS[:1]
    with pytest.raises(InputError, match="sep is '::', but must be one ASCII character"):
        read(files, sep="::")
    with pytest.raises(InputError, match="latin-99"):
        read(files, encoding="latin-99")


def test_a_named_encoding_and_null_value(read):
    text = (HEADER + "7,n/a,0,DE,1,\n").replace(",", "\t").encode("iso-8859-1")
    rows = read({"a.tsv.gz": gzip.compress(text)}, encoding="iso-8859-1", nullValue="n/a")
    assert rows == [["7", None, 0.0, "DE", 1]]


def test_a_partitioned_folder_with_where(read):
    files = {
        "t/day=2027-01-01/part-0": "," + HEADER + "0,1,bad,true,DE,1,2028\n",
        "t/day=2027-01-02/part-0": "," + HEADER + "0,2,5,true,DE,1,2027.5\n1,3,5,true,DE,1,2027\n",
        "t/_SUCCESS": "",
    }
    rows = read(files, "t", "day = '2027-01-02' and year > 2027", format="csv")
    assert rows == [["2", 5.0, True, "DE", 1]]


def test_a_header_alone_is_an_empty_table(read):
    assert read({"a.csv": HEADER}) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV + "1,?,true,DE,1,\n", r"a\.csv, column a\.mount holds '\?', which is not a number"),
        (CSV + "1,1d,true,DE,1,\n", "holds '1d'"),
        (CSV + "1,1,true,DE,1.5,\n", "holds '1.5', which is not a whole number"),
        (CSV + "1,1,true,DE\n", "1,1,true,DE"),
        (CSV + "1,1,234,true,DE,1,2027\n", "1,1,234,true"),
        (CSV.encode() + "É,1,true,DE,1,\n".encode("iso-8859-1"), "is not UTF-8 text"),
        (CSV.encode("utf-16"), "is not UTF-8 text"),
        (CSV + "1,1,true,DE", "1,1,true,DE"),
        (HEADER.replace(",", ";") + "1;1,234;true;DE;1;\n", "holds '1,234'"),
        (HEADER + '5,1,true,DE,1,"open\n' + ROW * 3, "column year is not closed.*5,.*open"),
        (HEADER + '5,1,true,DE,1,"a, b\n' + ROW + '6,1,true,DE,1,"c"\n' + ROW, "not closed"),
        (HEADER + '"5,1,true,DE,1,\n6",1,true,DE,1,\n', "column id is not closed"),
        (CSV + "Total,3,,,,\n", "row of totals"),
        (CSV + "Total (3 accounts),3,,,,\n", "row of totals"),
        (CSV + "Total général,3,,,,\n", "row of totals"),
        (CSV + " GRAND TOTAL,3,,,,\n" + ROW, "row of totals"),
        (HEADER + "1,2.5,3,DE,1,\n" * 4 + "合計,10,12,,,\n", "row of totals"),
        ("Accounts, January\n1,2\n", "must name the columns.*It reads: Accounts, January"),
        (CSV.replace("year", "tier"), "more than one column named tier"),
        ("", "is empty"),
    ],
    ids=lambda value: "" if len(value) > 70 else None,
)
def test_a_file_that_could_be_misread_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read({"a.csv": text})


def test_files_with_their_columns_in_another_order_are_refused(read):
    files = {"1.csv": "id,a.mount,größe\n1,2,3\n", "2.csv": "id,größe,a.mount\n1,2,3\n"}
    with pytest.raises(InputError, match="same first line"):
        read(files, "*.csv")


def parquet(**columns):
    return pd.DataFrame(columns).to_parquet()


@pytest.mark.parametrize("name", ["0", "2"], ids=["first", "last"])
@pytest.mark.parametrize("part", [b"", parquet(id=["b"])], ids=["no bytes", "no column"])
def test_a_damaged_part_of_a_parquet_folder_is_named(read, name, part):
    files = {"t/1.parquet": parquet(id=["a"], tier=[1]), f"t/{name}.parquet": part}
    with pytest.raises(InputError, match=rf"t/{name}\.parquet"):
        read(files, "t")


def test_only_the_parts_that_where_may_pick_must_be_whole(read):
    files = {
        "t t/day=1/a.parquet": parquet(id=["a"], tier=[1], unused=[0]),
        "t t/day=1/b.parquet": parquet(id=["b"], tier=[2]),
        "t t/day=2/a.parquet": parquet(id=["c"]),
        "t t/day=3/a.parquet": parquet(id=["d"], tier=[2]),
        "t t/day=3/b.parquet": b"",
    }
    assert read(files, "t t", "day = 1") == [["a", 1], ["b", 2]]
    with pytest.raises(InputError, match=r"day=3/b\.parquet"):
        read(files, "t t", "day = 3")
    with pytest.raises(InputError, match=r"day=2/a\.parquet lacks the column tier"):
        read(files, "t t", "day < 3")


def test_partitioned_parquet_with_where(read, tmp_path):
    frame = pd.DataFrame({"id": ["a", "b"], "day": ["2027-01-01", "2027-01-02"]})
    frame.to_parquet(tmp_path / "t", partition_cols=["day"])
    assert read({}, "t", "day = '2027-01-02'") == [["b"]]
    with pytest.raises(InputError, match="dya"):
        read({}, "t", "dya = '2027-01-02'")


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [({}, "absent.parquet", "absent.parquet"), ({"a.dat": CSV}, "a.dat", "(?i)parquet")],
)
def test_an_unreadable_table(read, files, source, message):
    with pytest.raises(InputError, match=message):
        read(files, source)


def test_a_delta_folder_is_never_read_as_parquet(read, tmp_path):
    (tmp_path / "t").mkdir()
    pd.DataFrame({"id": ["deleted"]}).to_parquet(tmp_path / "t" / "part-0.parquet")
    with pytest.raises(InputError, match="delta"):
        read({"t/_delta_log/0.json": "{}"}, "t")
