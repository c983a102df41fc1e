"""One rule, with its exact counts, for every flagged account."""
