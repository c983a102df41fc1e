import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import yaml

from te2rules_spark.cli.main import main
from te2rules_spark.demo.accounts import CATEGORIES, make_accounts, model_input, train_model


@dataclass
class Shop:
    """A small model and two nights of accounts, saved as a user would have them."""

    folder: Path
    model: object
    monday: pd.DataFrame
    tuesday: pd.DataFrame

    @property
    def config(self):
        return self.folder / "config.yaml"

    def flags(self, accounts):
        return self.model.predict(model_input(accounts)) == 1

    def flagged_ids(self, accounts):
        return sorted(accounts.account_id[self.flags(accounts)])


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    model = train_model(make_accounts(15_000, seed=1), trees=12, depth=3)
    shop = Shop(folder, model, make_accounts(3_000, seed=2), make_accounts(3_000, seed=3))
    model.get_booster().save_model(folder / "model.json")
    shop.monday.to_parquet(folder / "monday.parquet")
    shop.tuesday.to_parquet(folder / "tuesday.parquet")
    config = {
        "model": str(folder / "model.json"),
        "data": str(folder / "monday.parquet"),
        "categories": CATEGORIES,
        "id_col": "account_id",
        "engine": "local",
        "mine": {"max_rules": 3},
    }
    shop.config.write_text(yaml.safe_dump(config))
    return shop


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def folder(self):
        return Path(self.out.rpartition("Written to ")[2].strip().removeprefix("file://"))

    @property
    def manifest(self):
        return json.loads((self.folder / "manifest.json").read_text())

    @property
    def explanations(self):
        return pd.read_parquet(self.folder / "explanations")


@pytest.fixture
def command(shop, capsys, tmp_path, monkeypatch):
    """Run a job in an empty folder, with the shop's config, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(job, *flags, expect=0):
        code = main([job, "--config", str(shop.config), *map(str, flags)])
        result = Result(code, *capsys.readouterr())
        assert result.code == expect, result.err
        return result

    return run


@pytest.fixture
def mined(command):
    return command("mine", "--out", "rules")


@pytest.fixture
def explain(command, mined):
    return lambda *flags, **kw: command("explain", "--rules", "rules", "--out", "ex", *flags, **kw)


@pytest.fixture
def retrained(tmp_path):
    model = train_model(make_accounts(15_000, seed=9), trees=10, depth=3)
    model.get_booster().save_model(tmp_path / "retrained.json")
    return model
