"""Compiled kernels are found again wherever the same code is, and never run when it differs."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

import te2rules_spark
from te2rules_spark import RuleMiner
from te2rules_spark.kernels import ahead, code_cache

PACKAGE = Path(te2rules_spark.__file__).parent
# The kernel takes the row of its result from a constant in another file.
CALL = """
import numpy as np
from te2rules_spark.kernels.cuts import cuts_that_matter as kernel
result = kernel(np.array([0, 1]), np.array([True]), np.ones(1), np.ones(1))
print(result.argmax(), "loaded" if kernel.stats.cache_hits else "compiled")
"""


def call_kernel(code, home):
    variables = os.environ | {"PYTHONPATH": str(code), "NUMBA_CACHE_DIR": str(home)}
    command = [sys.executable, "-B", "-c", CALL]
    return subprocess.check_output(command, env=variables, cwd=home, text=True).strip()


def test_a_zip_loads_what_an_install_compiled_unless_the_code_or_its_keeper_differs(tmp_path):
    install, ignored = tmp_path / "install", shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE, install / PACKAGE.name, ignore=ignored)
    zipped = shutil.make_archive(tmp_path / "package", "zip", install)
    assert call_kernel(install, tmp_path) == "0 compiled"
    assert call_kernel(zipped, tmp_path) == "0 loaded"

    (kept,) = tmp_path.rglob("*.code")
    kept.chmod(0o666)
    assert call_kernel(zipped, tmp_path) == "0 compiled"
    kept.write_bytes(kept.read_bytes()[:1000])
    assert call_kernel(zipped, tmp_path) == "0 compiled"

    with (install / PACKAGE.name / "kernels" / "workspace.py").open("a") as source:
        source.write("BELOW, ABOVE = ABOVE, BELOW\n")
    assert call_kernel(install, tmp_path) == "1 compiled"


def test_only_a_private_folder_holds_the_cache(tmp_path, monkeypatch):
    file, shared, linked, own = (tmp_path / name for name in ("file", "shared", "linked", "own"))
    name = f"te2rules_spark-{os.geteuid()}"
    file.touch()
    (shared / name).mkdir(parents=True)
    (shared / name).chmod(0o777)
    linked.mkdir()
    (linked / name).symlink_to(shared / name)
    places = [file, shared, linked]
    monkeypatch.setattr(code_cache, "_places", lambda: places)
    assert code_cache.cache_folder.__wrapped__() is None
    places.append(own)
    assert code_cache.cache_folder.__wrapped__().parent == own / name


def test_kernels_take_their_constants_only_from_the_files_that_key_the_cache():
    for path in (PACKAGE / "kernels").glob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        from_elsewhere = {
            alias.name
            for node in tree.body
            if isinstance(node, ast.ImportFrom) and node.module.startswith("te2rules_spark.")
            for alias in node.names
            if node.module.split(".")[1] not in code_cache.COMPILED_FROM
        }
        compiled = [n for n in tree.body if isinstance(n, ast.FunctionDef) and n.decorator_list]
        used = {n.id for each in compiled for n in ast.walk(each) if isinstance(n, ast.Name)}
        assert not used & from_elsewhere, path.name


def test_the_rehearsal_compiles_what_a_search_calls():
    table = pd.DataFrame(np.random.default_rng(0).random((500, 3)), columns=list("abc"))
    model = XGBClassifier(n_estimators=5).fit(table, table.a + table.b > 1.4)
    RuleMiner(max_rules=None).fit(model, table)
    kernels = [value for value in vars(ahead).values() if hasattr(value, "signatures")]
    called = [list(kernel.signatures) for kernel in kernels]
    ahead.rehearse()
    assert all(called) and [kernel.signatures for kernel in kernels] == called


def test_the_second_process_ends_with_a_run_that_fails(monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(ahead, "is_cached", lambda _: False)
    monkeypatch.setattr(ahead.pa, "cpu_count", lambda: 2)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    with pytest.raises(ZeroDivisionError), ahead.compiling_ahead():
        raise ZeroDivisionError
    assert [process.returncode is not None for process in started] == [True]
    monkeypatch.undo()
    subprocess.run(started[0].args, check=True)
