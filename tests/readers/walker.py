"""The slow, obvious reading of an `Ensemble`, and rows that sit on each of its bounds."""

import math

import numpy as np
import pandas as pd

from te2rules_spark.readers.encoders import plain_labels


def cell(feature, position, table):
    """A feature's raw values, as a list with None for missing."""
    if feature.element_of:
        values = [vector[feature.element_of[1]] for vector in table[feature.element_of[0]]]
    else:
        values = table.iloc[:, position] if feature.name is None else table[feature.name]
    low, high = feature.sentinel or (math.inf, math.inf)
    return [
        None
        if pd.isna(value) or (not isinstance(value, str | pd.Interval) and low < value <= high)
        else value
        for value in values
    ]


def code_of(feature, value):
    value = plain_labels([value], "categories")[0]
    for spelling in (value, str(value)):  # Spark's StringIndexer names the number 3 as "3"
        if spelling in feature.categories:
            return feature.categories.index(spelling)
    assert feature.accepts_unseen, f"{feature.name} refuses {value!r}"
    return len(feature.categories)


def paths(ensemble, table):
    """For each tree and row: the nodes from the root to the row's leaf."""
    columns = [cell(feature, i, table) for i, feature in enumerate(ensemble.features)]
    for tree in ensemble.trees:
        left, right, split_on = tree.left.tolist(), tree.right.tolist(), tree.feature.tolist()
        for row in range(len(table)):
            path = [0]
            while left[node := path[-1]] >= 0:
                feature, value = ensemble.features[split_on[node]], columns[split_on[node]][row]
                if value is None:
                    assert feature.accepts_missing, f"{feature.name} refuses a missing value"
                    goes_left = tree.missing_left[node]
                elif feature.categories is None:
                    goes_left = float(value) <= tree.bound[node]
                else:
                    assert len(tree.categories_left[node]) == len(feature.categories) + 1
                    goes_left = tree.categories_left[node][code_of(feature, value)]
                path.append(left[node] if goes_left else right[node])
            yield tree, row, path


def margins(ensemble, table):
    total = np.tile(ensemble.base, (len(table), 1))
    for tree, row, path in paths(ensemble, table):
        leaf = tree.value[path[-1]].astype(total.dtype)
        total[row, tree.first_output : tree.first_output + len(leaf)] += leaf
    return total


def with_edge_rows(ensemble, table, most=600):
    """`table`, then rows that reach a split with a value on, around or absent from its bound."""
    visitors = {}
    for tree, row, path in paths(ensemble, table):
        for node in path[:-1]:
            visitors.setdefault((tree, node), row)
    edits = [
        (row, int(tree.feature[node]), value)
        for (tree, node), row in visitors.items()
        for value in _hard_values(ensemble, table, tree, node)
    ]
    edits = [edits[i] for i in np.random.default_rng(0).permutation(len(edits))[:most]]
    edges = table.iloc[[row for row, _, _ in edits]].reset_index(drop=True)
    columns = {name: edges[name].tolist() for name in edges}
    for row, (_, position, value) in enumerate(edits):
        feature = ensemble.features[position]
        column = columns[_column_name(feature, position, table)]
        if feature.element_of:
            column[row] = list(column[row])
            column[row][feature.element_of[1]] = value
        else:
            column[row] = value
    return pd.DataFrame({name: _like(table[name], values) for name, values in columns.items()})


def _like(column, more):
    values = column.tolist() + more
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = list(column.cat.categories)
        unseen = sorted({value for value in more if not pd.isna(value)} - set(known))
        return pd.Categorical(values, known + unseen, ordered=column.cat.ordered)
    return pd.Series(values, dtype=column.dtype)


def _column_name(feature, position, table):
    return feature.element_of[0] if feature.element_of else feature.name or table.columns[position]


def _hard_values(ensemble, table, tree, node):
    feature = ensemble.features[tree.feature[node]]
    column = table[_column_name(feature, tree.feature[node], table)]
    is_integer = column.dtype.kind == "i"
    missing = None if feature.form == "none" else math.nan
    values = [missing] if feature.accepts_missing and not is_integer else []
    if feature.sentinel:
        values.append(int(ensemble.missing or 0))
    if feature.categories is not None:
        seen = column.dropna().iloc[0]
        unseen = {str: "unseen", pd.Interval: pd.Interval(7.0, 8.0)}.get(type(seen), 77)
        return values + [unseen] * feature.accepts_unseen
    for bound in (tree.bound[node], *(feature.sentinel or ())):
        if abs(bound) > 1e30:
            values += [] if is_integer else [1e30]
        elif is_integer:
            values += [math.floor(bound), math.floor(bound) + 1]
        else:
            on = np.float32(bound) if column.dtype == np.float32 else np.float64(bound)
            sides = np.array([-np.inf, np.inf], dtype=on.dtype)
            values += [float(on), *np.nextafter(on, sides).tolist()]
    low, high = feature.domain or (-math.inf, math.inf)
    return [value for value in values if not (value <= low or value > high)]
