"""The table, read once.

Executors bin each column on the model's thresholds, score the rows from their bins, and keep
them as compact blocks. All later work counts or samples those blocks, through a `Population`.
Modules that executors import need nothing but NumPy, pyarrow and Numba.
"""
