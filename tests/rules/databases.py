"""Real databases, each as a function from a table and a query to the query's first column."""

import glob
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from decimal import Decimal

import duckdb
import pytest

POSTGRES_TYPES = {
    "double": "double precision",
    "float": "real",
    "int64": "bigint",
    "decimal128(30, 2)": "numeric(30, 2)",
    "decimal128(14, 2)": "numeric(14, 2)",
    "bool": "boolean",
    "string": "text",
    "list<item: double>": "double precision[]",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_duckdb(table, query):
    with duckdb.connect() as connection:
        connection.from_arrow(table).create("t")
        return [row[0] for row in connection.execute(query).fetchall()]


def in_sqlite(table, query):
    rows = [
        [float(value) if isinstance(value, Decimal) else value for value in row.values()]
        for row in table.to_pylist()
    ]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE t ({', '.join(map(quoted, table.column_names))})")
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(rows[0]))})", rows)
        return [row[0] for row in connection.execute(query)]


@contextmanager
def postgres():
    """A server of its own, which listens only on a socket in a temporary folder."""
    folders = os.pathsep.join([*glob.glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]])
    if not (initdb := shutil.which("initdb", path=folders)):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments, script=None):
            command = [os.path.join(os.path.dirname(initdb), program), *arguments]
            done = subprocess.run(
                command, input=script, capture_output=True, encoding="utf-8", user=user, cwd=folder
            )
            assert not done.returncode, done.stderr
            return done.stdout

        def in_postgres(table, query):
            script = f"{_loading(table)} SELECT json_agg(q.v) FROM ({query}) q(v);"
            where = f"host={folder} dbname=postgres user=test client_encoding=UTF8"
            return json.loads(run("psql", "-qAtX", "-v", "ON_ERROR_STOP=1", where, script=script))

        run("initdb", "data", "--no-sync", "-U", "test", "-E", "UTF8", "--locale=C", "-A", "trust")
        options = f"-c listen_addresses= -k {folder} -F"
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)
        try:
            yield in_postgres
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")


def _loading(table):
    def literal(value):
        text = "{" + str(value)[1:-1] + "}" if isinstance(value, list) else str(value)
        return "NULL" if value is None else f"$value${text}$value$"

    columns = (f"{quoted(f.name)} {POSTGRES_TYPES[str(f.type)]}" for f in table.schema)
    rows = (f"({', '.join(map(literal, row.values()))})" for row in table.to_pylist())
    return f"CREATE TEMP TABLE t ({', '.join(columns)}); INSERT INTO t VALUES {', '.join(rows)};"
