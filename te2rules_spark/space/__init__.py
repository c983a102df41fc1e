"""The model and the rules in bin numbers: the grid, boxes on it, and the forest."""
