"""The seam between the algorithm and whatever runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import pyarrow as pa

Table = Any
"""An engine's own kind of table. Only that engine looks inside."""
Form = Literal["float", "double", "string"]
Batches = Iterator[pa.RecordBatch]
Task = Callable[..., Batches]
"""Called once per partition, with that partition's batches and then the arguments of `map`."""


@dataclass(frozen=True)
class Shared:
    """A value on its way to the executors. A task is given the value itself."""

    handle: Any

    def fetch(self) -> Any:
        return self.handle


def run_task(task: Task, arguments: Sequence[Any], batches: Batches) -> Batches:
    return task(batches, *(a.fetch() if isinstance(a, Shared) else a for a in arguments))


def packed_task(schema: pa.Schema, batches: Batches) -> Batches:
    """Each batch as one value."""
    for batch in batches:
        packed = pa.RecordBatch.from_arrays(batch.columns, schema=schema).serialize().to_pybytes()
        yield pa.RecordBatch.from_pydict({"batch": pa.array([packed], pa.binary())})


class Engine(Protocol):
    keeps_copies: bool
    """What is kept is a copy, and never computed again as a cache may be."""

    def scope(self) -> AbstractContextManager[None]:
        """On leaving, however that happens, release what was shared and kept inside."""

    def share(self, value: Any) -> Shared:
        """Broadcast a value."""

    def share_for_good(self, value: Any) -> Shared:
        """Share a value with a table that outlives every scope."""

    def keep(self, table: Table) -> Table:
        """Hold a table that will be read more than once."""

    def rows_written(self, kept: Table) -> int | None:
        """How many rows `keep` wrote, if it wrote them where some might not be found again."""

    def hold(self, table: Table) -> Table:
        """A copy of a table that outlives every scope."""

    def table(self, rows: pa.Table) -> Table:
        """Distribute a table of the driver's."""

    def where(self, table: Table, column: str, values: Sequence[int]) -> Table: ...

    def union(self, tables: Sequence[Table]) -> Table: ...

    def join(self, large: Table, small: Table, on: str) -> Table:
        """The inner join."""

    def cluster(self, table: Table, key: str) -> Table:
        """Bring the rows of each key together, next to one another in one partition."""

    def map(self, table: Table, task: Task, schema: pa.Schema, *arguments: Any) -> Table: ...

    def sum(self, table: Table, key: str, value: str) -> pa.Table:
        """The total of `value` per key, null too, on the driver."""

    def collect(self, table: Table) -> pa.Table: ...


class Frame(Protocol):
    """A user's table, of whichever kind."""

    @property
    def engine(self) -> Engine: ...

    @property
    def data(self) -> Any: ...

    @property
    def names(self) -> list[str]: ...

    def type_of(self, name: str) -> pa.DataType: ...

    def is_vector(self, name: str) -> bool:
        """Whether the column holds Spark ML vectors, which are read as arrays."""

    def length_of(self, name: str) -> int:
        """The number of values in the first row of an array or vector column."""

    def expect_categories(self, name: str, categories: Iterable[object]) -> None:
        """Say how the model and the rules spell a column's values, before it is selected."""

    def select(self, names: Sequence[str], carried: Sequence[str] = ()) -> Table:
        """The columns `names`, then whatever `produce` needs to bring `carried` along."""

    def select_numbering_copies(self, names: Sequence[str]) -> Table:
        """The columns `names`, and last a number from 0 up that tells equal rows apart."""

    def produce(
        self, table: Table, carried: Sequence[str], task: Task, schema: pa.Schema, *arguments: Any
    ) -> Any:
        """Map to a frame of the user's kind. The task yields what was carried, then `schema`."""

    def lacking_from(self, other: Any, forms: Mapping[str, Form]) -> Frame:
        """The rows that `other`, a frame of the same kind, lacks, going by some columns."""


def common_form(*kinds: pa.DataType) -> Form:
    """How to compare a column that two tables may hold in different types."""
    held = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if not all(any(test(kind) for test in (*tests, pa.types.is_null)) for kind in held):
        return "string"
    return "float" if pa.float32() in held else "double"
