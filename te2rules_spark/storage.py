"""All reading and writing of small files: models, rule lists, reports and manifests.

A plain path, a Databricks volume included, is a file on the driver. A URI goes through Spark,
which has the cluster's connectors and credentials.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from te2rules_spark.errors import InputError, SetupError, Te2RulesError

Location = str | os.PathLike[str]

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # two letters or more: C:/ is a path
_GLOB_CHARACTER = re.compile(r"([\\*?\[\]{}])")


def is_uri(path: Location) -> bool:
    return bool(_SCHEME.match(os.fspath(path)))


def join(folder: Location, name: str) -> str:
    return f"{os.fspath(folder).rstrip('/')}/{name}"


def for_spark(path: Location) -> str:
    """`path` as Spark must be told it, which would take a plain path to be on HDFS or DBFS."""
    if is_uri(path):
        return os.fspath(path)
    absolute = os.path.abspath(Path(path).expanduser())
    if absolute.startswith("/Volumes/") and "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return absolute
    if absolute.startswith("/dbfs/"):
        return "dbfs:" + absolute.removeprefix("/dbfs")
    return f"file://{absolute}"


def without_wildcards(uri: str) -> str:
    """Spark's readers take every path for a pattern."""
    return _GLOB_CHARACTER.sub(r"\\\1", uri)


def read_bytes(path: Location, spark: Any = None) -> bytes:
    with explained("read", path):
        if not is_uri(path):
            return Path(path).expanduser().read_bytes()
        uri = os.fspath(path).rstrip("/")
        files = _files(without_wildcards(uri), _session(uri, spark))
        found = [] if files is None else files.select("path").limit(2).collect()
        if not found:
            hidden = uri.rpartition("/")[2].startswith(("_", "."))
            hint = " Spark skips names that start with _ or a dot, so rename it." if hidden else ""
            raise InputError(f"Cannot read {uri}: no such file.{hint}")
        if len(found) > 1:
            raise InputError(f"Cannot read {uri}: it is a folder. Name a file in it.")
        return bytes(files.select("content").first().content)


def read_in_subfolders(folder: Location, name: str, spark: Any = None) -> dict[str, bytes]:
    """The content of each `folder/<subfolder>/name`, by subfolder."""
    with explained("read", folder):
        if not is_uri(folder):
            found = Path(folder).expanduser().glob(f"*/{name}")
            return {file.parent.name: file.read_bytes() for file in found}
        files = _files_below(os.fspath(folder), f"*/{name}", spark)
        rows = [] if files is None else files.select("path", "content").collect()
        return {
            unquote(row.path.rpartition(f"/{name}")[0].rpartition("/")[2]): bytes(row.content)
            for row in rows
        }


def holds(folder: Location, pattern: str, spark: Any = None) -> bool:
    """Whether a file under `folder` matches `pattern`."""
    with explained("read", folder):
        if not is_uri(folder):
            return any(Path(folder).expanduser().glob(pattern))
        files = _files_below(os.fspath(folder), pattern, spark)
        return files is not None and bool(files.inputFiles())


def prepare_folder(folder: Location, spark: Any = None) -> None:
    """Fail now, and not after a long job, if `folder` cannot be written."""
    with explained("write to", folder):
        if not is_uri(folder):
            path = Path(folder).expanduser()
            if path.is_file():
                raise InputError(f"Cannot write to {folder}: it is a file. Name a folder.")
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
            return
        spark = _session(os.fspath(folder), spark)
        if not hadoop_can_write(os.fspath(folder), spark):
            # A DataFrame cannot delete, but no rows in no partitions leave only a marker.
            nothing = spark.range(0).selectExpr("id", "id AS part").write.partitionBy("part")
            nothing.mode("append").parquet(join(folder, "_writable"))


def write_text(path: Location, text: str, spark: Any = None) -> None:
    """Write UTF-8, making folders as needed. No reader ever sees a part of the text."""
    with explained("write", path):
        if not is_uri(path):
            _write_file(Path(path).expanduser(), text)
            return
        uri = os.fspath(path)
        spark = _session(uri, spark)
        if not _write_hadoop_file(uri, text, spark):
            _write_one_row(uri, text, spark)


@contextmanager
def explained(verb: str, place: Location) -> Iterator[None]:
    """Turn a failure of the file system, or of Spark's access to one, into one plain error."""
    try:
        yield
    except Te2RulesError:
        raise
    except OSError as error:
        raise InputError(f"Cannot {verb} {place}: {error.strerror or error}.") from error
    except Exception as error:
        if not is_from_spark(error):
            raise
        raise InputError(f"Cannot {verb} {place}: {gist(error)}") from error


def is_from_spark(error: BaseException) -> bool:
    return type(error).__module__.startswith(("pyspark.", "py4j."))


def gist(error: BaseException) -> str:
    """What went wrong in Spark, and its first cause, without the plan or the JVM's stack."""
    java_error = getattr(error, "java_exception", None)
    message = str(error) if java_error is None else java_error.toString()
    line = message.strip().partition("\n")[0]
    causes = re.findall(r"^Caused by: [\w.$]+: (.+)", str(error), re.MULTILINE)
    return f"{line} Cause: {causes[-1]}" if causes and causes[-1] not in line else line


def active_session() -> Any:
    """The process's Spark session, or None. It neither starts one nor imports pyspark."""
    if "pyspark.sql" not in sys.modules:
        return None
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkException:
        return None


def has_jvm(spark: Any) -> bool:
    """Whether the session is classic, with a SparkContext, and not one of Spark Connect."""
    try:
        return spark.sparkContext is not None
    except (AttributeError, NotImplementedError):  # The second is what Spark Connect 3.5 raises.
        return False


def hadoop_file(uri: str, spark: Any) -> tuple[Any, Any]:
    """Hadoop's file system and path for `uri`, in a session that `has_jvm`."""
    path = spark._jvm.org.apache.hadoop.fs.Path(uri)
    return path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()), path


def hadoop_can_write(folder: str, spark: Any) -> bool:
    """Spark Connect has no Hadoop API, and Unity Catalog gives credentials only to DataFrames."""
    draft = _hadoop_draft(join(folder, "probe"), b"", spark)
    if draft is not None:
        with suppress(Exception):  # A role may be allowed to write but not to delete.
            hadoop_file(folder, spark)[0].delete(draft, False)
    return draft is not None


def _session(uri: str, spark: Any) -> Any:
    spark = active_session() if spark is None else spark
    if spark is None:
        raise SetupError(
            f"{uri} is a URI, which needs a Spark session (--engine spark). Or use a plain path."
        )
    return spark


def _files(pattern: str, spark: Any) -> Any:
    """A frame with a row per file, or None if nothing matches."""
    from pyspark.errors import AnalysisException

    try:
        files = spark.read.format("binaryFile").load(pattern)
        _ = files.schema  # Spark Connect looks for the files only now
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return None
        raise
    return files


def _files_below(uri: str, pattern: str, spark: Any) -> Any:
    spark, exactly = _session(uri, spark), without_wildcards(uri)
    try:
        return _files(join(exactly, pattern), spark)
    except Exception:
        # HDFS answers "Permission denied" for a path below a file, where others find nothing.
        found = _files(exactly, spark)
        names = [unquote(file).rpartition("/")[2] for file in found.inputFiles()] if found else []
        if names == [uri.rpartition("/")[2]]:
            return None
        raise


def _draft_name(name: str) -> str:
    return f".{name}.{uuid.uuid4().hex[:8]}.draft"


def _write_file(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(_draft_name(file.name))
    try:
        draft.write_bytes(text.encode())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _hadoop_draft(uri: str, content: bytes, spark: Any) -> Any:
    """A new hidden file beside `uri`, or None if Hadoop's API cannot write there."""
    if not has_jvm(spark):
        return None
    folder, _, name = uri.rstrip("/").rpartition("/")
    try:
        store, draft = hadoop_file(f"{folder}/{_draft_name(name)}", spark)
        with closing(store.create(draft)) as stream:
            stream.write(content)
    except Exception as error:
        if not is_from_spark(error):
            raise
        return None
    return draft


def _write_hadoop_file(uri: str, text: str, spark: Any) -> bool:
    # PySpark has no public call that writes one true file, and a report must open in a browser.
    if (draft := _hadoop_draft(uri, text.encode(), spark)) is None:
        return False
    store, file = hadoop_file(uri, spark)
    if store.isDirectory(file):
        store.delete(draft, False)
        raise InputError(f"Cannot write {uri}: it is a folder. Name a file.")
    # Only some stores rename onto an existing file.
    if not store.rename(draft, file) and not (
        store.delete(file, False) and store.rename(draft, file)
    ):
        raise InputError(f"Cannot write {uri}: the store would not rename {draft.toString()}.")
    return True


def _write_one_row(uri: str, text: str, spark: Any) -> None:
    """A DataFrame writes only folders: this one holds a single part, which reads as the file.

    An existing `uri` is refused, because Spark would delete it before it starts to write.
    """
    from pyspark.errors import AnalysisException

    row = spark.createDataFrame([(text.removesuffix("\n"),)], "text string")
    try:
        row.coalesce(1).write.option("compression", "none").text(uri)
    except AnalysisException as error:
        if "PATH_ALREADY_EXISTS" not in str(error):
            raise
        raise InputError(
            f"{uri} exists, and this Spark session cannot replace it safely. Choose a new name."
        ) from None
