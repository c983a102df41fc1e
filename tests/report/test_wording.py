import random

import pytest

from te2rules_spark.report.wording import evidence, part_of, percent, printable, some_of


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (1, "100%"), (22 / 23, "95.7%"), (1e-9, "0.00000010%"), (0.99999, "99.999%")],
)
def test_percent(share, text):
    assert percent(share) == text


def test_a_printed_share_stays_on_its_side_of_none_all_and_the_bar():
    generator = random.Random(0)
    for _ in range(3000):
        whole = int(10 ** generator.uniform(1, 11))
        bar = generator.choice([0.9, 0.95, 0.975, 0.9994, 0.8888])
        near = generator.choice([0, bar, 1]) * whole
        share = min(whole, max(0, round(near) + generator.randint(-3, 3))) / whole
        shown = float(percent(share, bar).removesuffix("%"))
        assert shown == pytest.approx(100 * share, abs=0.051)
        for landmark in (0, bar, 1):
            mark = round(100 * landmark, 10)
            assert (shown < mark, shown > mark) == (share < landmark, share > landmark)


def test_counts_stand_beside_a_share():
    assert evidence(22, 23, "account") == "22 of 23 such accounts are flagged (95.7%)"
    assert evidence(1, 1, "row") == "1 of 1 such row is flagged (100%)"
    assert evidence(0, 1, "account") == "0 of 1 such account is flagged (0%)"
    assert part_of(1200, 4800, "row") == "1,200 of 4,800 rows (25.0%)"


def test_no_rows_have_no_share():
    assert evidence(0, 0, "row") == "matches no row"
    assert part_of(0, 0) == "0 of 0"


def test_a_long_enumeration_is_cut():
    assert some_of(range(1, 1200), most=3) == "1, 2, 3 and 1,196 more"


def test_control_characters_are_spelled_out_and_letters_kept():
    assert printable("größe\x1b[2J\n\u202e") == r"größe\x1b[2J\n\u202e"
