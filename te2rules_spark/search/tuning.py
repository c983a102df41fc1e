"""The search's tuning constants, each with its reason. None of them can make a count wrong."""

from __future__ import annotations

from te2rules_spark.kernels.refining import Effort

# Conditions that matter

LEAST_FALL = 0.04
"""A bound must cut off values that lower the score by this share of the scores' spread.

Any higher, and lists lose the small effects that decide the rows near the cut.
"""
RESPONSE_ROWS = 32
"""A list rule's bounds are judged on the mean of so many of its rows. To ask that a bound matter to
most of them, one by one, nearly doubles a list's disagreement with the model."""
SAMPLED_ROWS = 1_024
"""These are enough to measure the scores' spread, and to put a list in claim order."""
SIDE_LOSS, DRIVER_LOSS = 0.1, 3.0
"""In the claim order, what a rule loses by any condition, and by not naming a row's main driver.
An idle condition costs it 1."""

# Round bounds

COST_BY_DIGITS = (0.0, 0.02, 0.06, 0.07, 1.0)
"""What a bound costs beside the 1 of any bound, by its `Digits` from one up. A long bound must be
worth as much as another condition, as it is where a column holds years or latitudes."""
LONG_BOUND_ROWS = 2.0
"""In a list, a long bound must also gain this many rows, however small the table."""
WIDENING = 0.02
"""A node's bound moves out to a round one if that adds at most this share of rows to its side."""

# The stages

WITNESSES = 256
"""Per stage. With fewer, rare kinds of flagged rows get no candidate."""
NODES_PER_WITNESS = 64
"""Nodes that raised a witness's score less than these are hardly ever chosen."""
LIST_STAGES, LARGE_LIST_STAGES = 5, 3
"""After five stages the solutions alone make a fair list. On a large table, where each stage is a
pass over all rows, polishing makes as much of three."""
TAIL_STAGES = 8
"""Each stage shrinks a survivor several times over, so these reach regions in any table."""
NEGLIGIBLE = 1e-3
"""A smaller share of the flagged rows is not worth a candidate for the list."""
BOUND_TAX = 0.2
"""A new bound must be worth this share of a candidate or tail rule, which keeps them short."""

# Polishing the list

POLISHES = True
"""The benchmarks turn polishing off, to measure the stages alone."""
BROAD_RULES = 100
"""With no limit on the list, so many broad rules come first and the tail covers the rest."""
CAUTIONS = (3.0, 1.5, 0.8)
"""What a false match costs in each round, with a flagged row worth 1. Early caution makes pure
rules that later rounds widen. The last leans to covering flagged rows, which users look for."""
FEWEST_OFFERS = 50
"""Witnesses per round, even for a short list. With fewer, most fall in its broadest rule, which
then spreads over the rows that a rule of their own would have covered better."""
PRICE = 2.5e-4
"""The price of a bound, as a share of the flagged rows. It falls beyond `PRICED_ROWS` of them,
since more rows can vouch for finer gains."""
PRICED_ROWS = 6_400
LOYALTY = 2.0
"""A new rule takes a previous rule's place only if it adds this many times as much."""
ROUGH_GOAL = {"precision": 0.7, "tax": 0.02}
"""A new rule starts broad and imprecise, or it would settle in the first pure corner."""
ROAM, SETTLE = Effort(pressure=0, glance=1_024), Effort(pressure=3, glance=4_096)
"""How hard the refiner works on a new rule, and on one that nearly fits."""

# Imitations

ENOUGH_ROWS = 20_000
"""With this many real rows of the rarer kind, imitations add little."""
MADE_ROWS, KEPT_SHARE = 200_000, 0.25
"""So many imitations are scored, and this share is kept, most of them near the cut."""
FURTHER_PARENTS = (0.5, 0.25)
"""The share of its axes that an imitation takes from its second parent, and from its third."""
REAL_ROW_WORTH = 3
"""In imitations, which are less like tomorrow's rows than real ones are."""

# Confirming

UNSEEN_ONE_IN = 4
"""One row in so many is kept from the search. Any more would cost fidelity on small tables."""
FEWEST_UNSEEN = 40
"""With fewer unseen rows, a rule of precision 0.85 would too often show no false match."""
DRAWS = 256
"""New rows per attempt at confirming. They measure a precision of 0.95 to within 0.014."""
NEAR_ROWS = 128
"""New rows are made from so many real ones. Half as many flatter a rule, as it was fitted to them.
Twice as many reach so far out that they wrong it."""
SPARE_ERRORS = 0.9
"""Standard errors above `min_precision`. With fewer, rules that pass late hold under 0.94."""
ATTEMPTS = 5
"""Per rule. Few rules that fail so often pass later."""
LEAST_ATTEMPTS, ATTEMPTS_PER_ROW = 15_000, 1e-3
"""All of a tail's attempts, at a millisecond each. They keep its time in step with the table."""

# The tail

REGION_ROWS, REGION_CELLS = 200_000, 8_000_000
"""A region has at most so many rows and values, which bounds a worker's memory."""
STRAGGLERS = 1_000
"""For so few open rows, narrowing their survivors one by one is cheaper than another stage."""
RULE_VALUE = {"bonus": 0.01, "ample": 100.0, "tax": BOUND_TAX}
"""Beside the open rows that it covers, a tail rule is valued for its flagged rows."""
RELATIVES, MOST_FAILED_SIDES = 256, 3
"""A rule starts from one of so many before it, if its witness fails no more of that one's sides."""
QUICK = Effort(pressure=2, glance=512, haste=2_048)
"""A tail has thousands of rules, and harder fitting only makes them hold less well."""
