"""Readers that turn each library's trees into one neutral `Ensemble`."""
