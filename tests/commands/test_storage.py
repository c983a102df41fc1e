import os

import pytest

from te2rules_spark import storage
from te2rules_spark.errors import InputError, SetupError

TEXT = '{"größe": "a,\\"b\\""}\r\nsecond line\n'


def test_what_counts_as_a_uri():
    assert all(map(storage.is_uri, ["s3a://b/k", "dbfs:/a", "file:///a"]))
    assert not any(map(storage.is_uri, ["/Volumes/a/b", "out/a:b", "C:/a", "risk.accounts"]))


def test_a_plain_path_round_trips_and_leaves_no_draft(tmp_path):
    storage.write_text(tmp_path / "new" / "a.json", "old")
    storage.write_text(tmp_path / "new" / "a.json", TEXT)
    assert storage.read_bytes(tmp_path / "new" / "a.json") == TEXT.encode()
    assert os.listdir(tmp_path / "new") == ["a.json"]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    storage.write_text(tmp_path / "a.json", "old")
    with pytest.raises(UnicodeError):
        storage.write_text(tmp_path / "a.json", "half a pair: \ud800")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_file_errors_name_the_path(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.json: No such file"):
        storage.read_bytes(tmp_path / "absent.json")
    with pytest.raises(InputError, match="Is a directory"):
        storage.write_text(tmp_path, "text")


def test_a_uri_without_a_session_says_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "active_session", lambda: None)
    with pytest.raises(SetupError, match="needs a Spark session"):
        storage.read_bytes(f"file://{tmp_path}/a.json")


def test_a_uri_round_trips_through_spark(spark, tmp_path):
    folder = f"file://{tmp_path}/my runs [1]"
    storage.prepare_folder(folder, spark)
    assert storage.read_in_subfolders(folder, "a.json", spark) == {}
    storage.write_text(f"{folder}/run 1/a.json", TEXT, spark)
    assert storage.read_bytes(f"{folder}/run 1/a.json") == TEXT.encode()
    assert storage.read_in_subfolders(folder, "a.json", spark) == {"run 1": TEXT.encode()}
    assert storage.holds(f"{folder}/run 1", "a.json", spark)
    assert not storage.holds(folder, "a.json", spark)
    with pytest.raises(InputError, match="no such file"):
        storage.read_bytes(f"{folder}/absent.json", spark)


def test_a_store_that_denies_paths_below_a_file(spark, tmp_path, monkeypatch):
    def as_hdfs(pattern, spark, files=storage._files):
        if "m.json/" in pattern or "locked" in pattern:
            raise PermissionError(13, "Permission denied")
        return files(pattern, spark)

    (tmp_path / "m.json").write_text("{}")
    monkeypatch.setattr(storage, "_files", as_hdfs)
    assert not storage.holds(f"file://{tmp_path}/m.json", "MLmodel", spark)
    with pytest.raises(InputError, match="Permission denied"):
        storage.holds(f"file://{tmp_path}/locked", "MLmodel", spark)


def test_a_uri_that_cannot_be_written_is_found_at_once(spark, tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match="Cannot write to"):
        storage.prepare_folder(f"file://{tmp_path}/file/out", spark)


@pytest.mark.classic_only
def test_classic_spark_writes_and_replaces_one_true_file(spark, tmp_path):
    for text in ("old", TEXT):
        storage.write_text(f"file://{tmp_path}/report.html", text, spark)
    assert (tmp_path / "report.html").read_bytes() == TEXT.encode()
