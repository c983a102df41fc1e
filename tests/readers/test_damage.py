"""Seeded damage to the files that we parse ourselves: each is read soundly, or refused."""

import json
import re

import numpy as np
import pytest

from te2rules_spark.errors import InputError
from te2rules_spark.readers.load import read_model
from tests.readers import zoo
from tests.readers.test_files import edited, save
from tests.readers.test_weights import forest_of

ODD_NUMBERS = [b"-1", b"0", b"1", b"2", b"7", b"-9", b"99999", b"2147483647", b"1e400", b"null"]


@pytest.mark.parametrize(
    ("node", "child", "cause"),
    [(1, 0, "out of range"), (1, 1, "leads back"), (0, 2, "leads back"), (0, 999, "out of range")],
)
def test_a_cycle_or_a_child_out_of_range_is_refused(node, child, cause, tmp_path):
    def rewire(learner):
        learner["gradient_booster"]["model"]["trees"][0]["left_children"][node] = child

    with pytest.raises(InputError, match=f"damaged .*{cause}"):
        edited("xgboost", tmp_path, rewire)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("xgboost categories", "model.json"),
        ("xgboost multiclass", "model.json"),
        ("lightgbm categories", "model.txt"),
        ("catboost multiclass", "model.json"),
    ],
)
def test_a_changed_number_never_hangs_or_leads_outside_the_arrays(kind, name, tmp_path):
    save(kind, path := tmp_path / name)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    if name.endswith("json"):
        whole = json.dumps(json.loads(whole)).encode()
    integers = list(re.finditer(rb"(?<![\w.+-])-?\d+(?![\w.])", whole))
    for place in rng.choice(len(integers), 120):
        start, end = integers[place].span()
        path.write_bytes(whole[:start] + ODD_NUMBERS[rng.integers(len(ODD_NUMBERS))] + whole[end:])
        try:
            ensemble = read_model(path)
            forest = forest_of(ensemble, zoo.build(kind).table.head(3))
        except InputError:
            refused += 1
            continue
        assert (forest.parents < 0).sum() == len(forest.roots)
        assert forest.first_outputs.max() + forest.values.shape[1] <= len(forest.base)
    assert refused
