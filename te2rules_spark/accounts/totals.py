"""Examine all accounts ahead of their explanations, so that a run's summary can count the findings.

The findings ride in the accounts' blocks from there on, and are not computed again.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from te2rules_spark.accounts.counterfactuals import NO_CHANGE
from te2rules_spark.accounts.findings import Accounts, Examiner, Findings
from te2rules_spark.data.blocks import DIGESTS, Block, Role, from_ipc, record, to_ipc, unpack_blocks
from te2rules_spark.engines.engine import Batches
from te2rules_spark.rules.book import DriverTotal
from te2rules_spark.space.arrays import Ints

# The payload of an examined block ends in these columns.
_FINDINGS = [f"findings {name}" for name in Findings._fields]


def examined(
    block: Block, names: list[str], examiner: Examiner
) -> tuple[Accounts, list[pa.Array], Findings]:
    """A block's accounts, the columns that they carry with the score last, and the findings."""
    raw = from_ipc(block.payload)
    given = [column.combine_chunks() for column in raw.columns]
    arrays = dict(zip(names, given, strict=False))
    accounts = Accounts(examiner.grid, block.columns, arrays, block.rows)
    if raw.column_names[-len(_FINDINGS) :] != _FINDINGS:
        return accounts, given[len(names) :], examiner.examine(accounts)
    kept = (
        lists.flatten().to_numpy().reshape(block.rows, -1) for lists in given[-len(_FINDINGS) :]
    )
    return accounts, given[len(names) : -len(_FINDINGS)], Findings(*kept)


def examine_task(batches: Batches, examiner: Examiner, names: list[str]) -> Batches:
    """The same blocks with their findings, and then one record of their totals and digest."""
    totals, seen = _no_totals(examiner), 0
    for batch in batches:
        blocks = unpack_blocks(iter([batch]), examiner.grid)
        for block, digest in zip(blocks, batch.column("digest").to_pylist(), strict=True):
            found, raw = examined(block, names, examiner)[2], from_ipc(block.payload)
            _add(totals, found, examiner)
            for name, array in zip(_FINDINGS, found, strict=True):
                ends = np.arange(block.rows + 1, dtype=np.int32) * np.int32(array.shape[1])
                raw = raw.append_column(name, [pa.ListArray.from_arrays(ends, array.ravel())])
            seen += digest
            block = block._replace(columns=block.columns[:, : block.rows], payload=to_ipc(raw))
            yield block.packed(examiner.grid, digest)
    yield record(Role.SURVEY, seen % DIGESTS, b"", b"", totals.tobytes())


def _no_totals(examiner: Examiner) -> Ints:
    return np.zeros((4, max(len(examiner.features), 1)), np.int64)


def _add(totals: Ints, found: Findings, examiner: Examiner) -> None:
    first, among, sums, cleared = totals
    cleared[0] += (found.changes != NO_CHANGE).any(axis=1).sum()
    if examiner.most_drivers:
        rows, features = examiner.leading(found.contributions)
        raised = found.contributions[rows, features] > 0
        leads = np.diff(rows, prepend=-1) > 0
        first += np.bincount(features[raised & leads], minlength=len(first))
        among += np.bincount(features[raised], minlength=len(first))
        sums += np.rint(found.contributions / _unit(examiner)).astype(np.int64).sum(axis=0)


def _unit(examiner: Examiner) -> float:
    """Contributions are added up as whole numbers of this, so that their order does not matter."""
    forest = examiner.forest
    weight = np.abs(examiner.mix).max()
    largest = np.maximum.reduceat(np.abs(forest.values).max(axis=1), forest.roots)
    return float(2.0 ** (np.frexp(weight * largest.sum(dtype=np.float64))[1] - 30))


def added_up(
    records: pa.Table, accounts: int, examiner: Examiner
) -> tuple[tuple[DriverTotal, ...], int]:
    """From the last records of `examine_task`: the drivers, and how many accounts are cleared."""
    totals = _no_totals(examiner)
    for payload in records["payload"].to_pylist():
        totals += np.frombuffer(payload, np.int64).reshape(totals.shape)
    first, among, sums, cleared = totals.tolist()
    if not (accounts and examiner.most_drivers):
        return (), cleared[0]
    unit = _unit(examiner)
    means = (total * unit / accounts for total in sums)
    drivers = map(DriverTotal, examiner.features, first, among, means)
    return tuple(sorted(drivers, key=lambda driver: -driver.mean)), cleared[0]
