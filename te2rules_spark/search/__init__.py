"""The search for rules. The labels are the model's own flags.

Start with `stages`, the loop that both methods run. The driver extracts node paths and broadcasts
them, each stage's pairs come from a DataFrame join, executors count the candidates on their own
blocks, and the set cover runs on the driver. `lists` and `tail` say what comes before and after.

`apriori` joins all survivors with one another, so its cost explodes with the stages. `guided` joins
a survivor with the nodes of a few of its flagged rows, so a stage has a bounded cost. Samples rank,
polish and confirm rules. Only an exact count accepts one.

On Spark each job costs a second or so, and a pass over ten million rows two or three.
Modules that executors import need nothing but NumPy, pyarrow and Numba.
"""
