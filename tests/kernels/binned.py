"""A model and its table, taken as far as the kernels' inputs."""

from te2rules_spark.api.inputs import open_inputs
from te2rules_spark.kernels.binning import bin_columns


def binned(model, table, **settings):
    """The reading, and the table's bins."""
    inputs = open_inputs(model, table, settings, None)
    frame, reading = inputs.frame, inputs.reading
    rows = frame.engine.collect(frame.select(reading.names)).combine_chunks()
    arrays = dict(zip(reading.names, rows.to_batches()[0].columns, strict=False))
    return reading, bin_columns(reading.grid, arrays, len(rows))
