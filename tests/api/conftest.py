import pytest


@pytest.fixture
def upload(spark, tmp_path):
    def through_parquet(table, name="table"):
        table.to_parquet(tmp_path / name, index=False)
        return spark.read.parquet(str(tmp_path / name))

    return through_parquet
