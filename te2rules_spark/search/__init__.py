"""The search for rules. The labels are the model's own flags.

The table is read once: executors bin each column on the model's thresholds, score the rows
from their bins, and keep them as compact blocks (`reading`). All else works on blocks,
through a `Population`. The driver extracts node paths and broadcasts them; each stage's
candidate pairs come from a DataFrame join; executors count candidates on their own blocks
and the engine sums the counts; the set cover runs on the driver.

`paper` joins all surviving candidates with one another, so its cost explodes with the
stages. `guided` follows a few flagged rows down the trees, so a stage has a fixed cost.
Samples of bounded size rank and refine candidates. Only an exact count accepts one.

On Spark, reading the table takes most of the time, and each later job a second or so.
Modules that executors import need nothing but NumPy, pyarrow and Numba.
"""
