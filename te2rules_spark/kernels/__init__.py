"""The serial Numba functions that both engines run on binned rows."""
