"""Every figure and explanation is of the rows that were read, or the run fails."""

from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest

from te2rules_spark import InputError, RuleMiner
from te2rules_spark.api.inputs import open_inputs
from te2rules_spark.data.blocks import Role, unpack_blocks
from te2rules_spark.data.population import COUNTED
from te2rules_spark.data.raw_sample import Part
from te2rules_spark.data.snapshot import Step
from te2rules_spark.demo.accounts import CATEGORIES
from te2rules_spark.kernels.binning import bin_columns
from te2rules_spark.storage import has_jvm
from tests.cases import demo_case, demo_rules, random_case

ROWS = pa.schema([("role", pa.int32()), ("rows", pa.int64())])


@contextmanager
def read(model, data, **settings):
    inputs = open_inputs(model, data, settings, None)
    with inputs.frame.engine.scope():
        yield inputs.read([(inputs.frame.select(inputs.reading.selected), inputs.reading)])


def rows_task(batches, grid):
    for block in unpack_blocks(batches, grid):
        yield pa.RecordBatch.from_pylist([{"role": int(block.role), "rows": block.rows}], ROWS)


def total_task(batches):
    totals = {}
    for row in (row for batch in batches for row in batch.to_pylist()):
        totals[row["role"]] = totals.get(row["role"], 0) + row["rows"]
    yield pa.RecordBatch.from_pylist([{"role": r, "rows": n} for r, n in totals.items()], ROWS)


def rows_per_role(population):
    steps = Step(rows_task, ROWS, [population.grid]), Step(total_task, ROWS)
    return sorted(tuple(row.values()) for row in population.collect(COUNTED, *steps).to_pylist())


@pytest.fixture
def overwrite(spark, upload, tmp_path):
    def in_spark(table):
        upload(table, "staged").write.parquet(str(tmp_path / "nightly"), mode="overwrite")
        return spark.read.parquet(str(tmp_path / "nightly"))

    return in_spark


def test_rows_are_counted_in_each_bin_and_gathered_by_key():
    model, table, flagged = demo_case()
    with read(model, table, categories=CATEGORIES) as population:
        grid = population.grid
        assert rows_per_role(population) == [(0, sum(~flagged)), (1, sum(flagged))]
    bins = bin_columns(grid, {name: pa.array(table[name]) for name in grid.sources}, len(table))
    slots = bins[:, : len(table)] + grid.offsets[:-1, None]
    expected = np.bincount(slots.ravel(), minlength=grid.offsets[-1])
    assert population.census.rows_by_bin.tolist() == expected.tolist()


def test_the_raw_sample_is_bounded_uniform_and_rich_in_flags():
    model, table, flagged = random_case(2, rows=30_000, trees=20)
    with read(model, table) as population:
        usual, (sample,) = population.usual_rows.to_pandas(), population.raw_samples
    assert len(usual) == 4_096
    assert usual["amount"].median() == pytest.approx(table["amount"].median(), rel=0.1)
    assert model.predict(usual[list(table)]).mean() == pytest.approx(flagged.mean(), abs=0.03)
    assert model.predict(sample.rows(Part.FLAGGED).to_pandas()[list(table)]).sum() == 512
    near = model.predict_proba(sample.rows(Part.NEAR_THE_CUT).to_pandas()[list(table)])[:, 1]
    assert np.abs(near - 0.5).max() < 0.1


def test_spark_draws_the_same_sample_and_splits_equal_rows_alike(upload):
    model, table, flagged = demo_case()
    with read(model, table, categories=CATEGORIES) as population:
        expected = population.raw_samples[0].rows(*Part).to_pandas()
    with read(model, upload(table[::-1]).repartition(3), categories=CATEGORIES) as population:
        assert population.raw_samples[0].rows(*Part).to_pandas().equals(expected)
        assert rows_per_role(population) == [(0, sum(~flagged)), (1, sum(flagged))]
    model, table, _ = random_case(1, rows=600)
    table, miner = table.iloc[[*range(600), *[0] * 2_000]], RuleMiner(max_rules=1, num_stages=1)
    held = [miner.fit(model, data, holdout=0.2).book.holdout for data in (table, upload(table))]
    assert held[0] == held[1]


def test_a_write_to_the_table_fails_every_kind_of_pass(overwrite):
    model, table, _ = random_case(1)
    with read(model, overwrite(table)) as population:
        overwrite(table.assign(amount=table["amount"] + 0.001))
        for a_pass in (rows_per_role, lambda p: p.tally([()]), lambda p: p.working_set()):
            with pytest.raises(InputError, match=r"found other rows.*Set scratch"):
                a_pass(population)
        assert population.census.rows(Role.FLAGGED)


def test_a_random_filter_gives_true_counts_or_an_error_that_scratch_cures(upload, tmp_path):
    model, table, _ = demo_case(rows=2_000)
    half = upload(table).where("rand() < 0.5")
    for scratch in (None, str(tmp_path / "scratch")):
        try:
            counted = demo_rules(None).evaluate(model, half, scratch=scratch).fidelity
            assert counted.covered <= counted.flagged and counted.overall <= 1
        except InputError as error:
            assert scratch is None and "scratch" in str(error)


def test_files_that_stay_on_another_machine_are_missed(spark, upload, tmp_path, monkeypatch):
    if spark.version < "4" and not has_jvm(spark):
        pytest.skip("Spark Connect 3.5 reports no observation")
    model, table, _ = demo_case(rows=2_000)
    data = upload(table).repartition(2)
    write = type(data.write).parquet

    def write_and_lose_a_part(writer, *arguments):
        write(writer, *arguments)
        next((tmp_path / "scratch").glob("*/part-*.parquet")).unlink()

    monkeypatch.setattr(type(data.write), "parquet", write_and_lose_a_part)
    with pytest.raises(InputError, match="Set scratch to a place that every machine shares"):
        demo_rules().evaluate(model, data, scratch=str(tmp_path / "scratch"))


def test_explain_keeps_the_rows_that_it_counted(spark, overwrite):
    model, table, flagged = demo_case(rows=2_000)
    explanations = demo_rules(None).explain(model, overwrite(table), "account_id")
    overwrite(demo_case(1, rows=2_000).table)
    try:
        assert {row.account_id for row in explanations.collect()} == set(table.account_id[flagged])
    except Exception as error:  # Spark Connect 3.5 has nothing but the cache to hold them in.
        assert spark.version < "4" and not has_jvm(spark) and "scratch" in str(error)


@pytest.mark.parametrize("scratch", [None, "default"])
def test_explain_holds_its_rows_without_checkpoints_too(spark, upload, monkeypatch, scratch):
    if has_jvm(spark):
        pytest.skip("a classic session always has checkpoints")
    model, table, flagged = demo_case(rows=2_000)
    data, at_exit = upload(table), []
    monkeypatch.setattr(type(data), "localCheckpoint", None, raising=False)
    monkeypatch.setattr("te2rules_spark.engines.spark._release_at_exit", at_exit.append)
    explanations = demo_rules(None).explain(model, data, "account_id", scratch=scratch)
    assert {row.account_id for row in explanations.collect()} == set(table.account_id[flagged])
    assert len(at_exit) == bool(scratch)
    for release in at_exit:
        release()


def test_explaining_never_gives_other_rows_than_it_counted(overwrite):
    model, table, _ = demo_case(rows=2_000)
    with demo_rules(None).explaining(model, overwrite(table), "account_id") as run:
        overwrite(demo_case(1, rows=2_000).table)
        with pytest.raises(Exception, match="found other rows"):
            run.explanations.collect()
    with pytest.raises(InputError, match="changed since its accounts were counted"):
        run.explanations.collect()
