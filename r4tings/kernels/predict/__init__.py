"""Predicting and explaining a cell from its peers."""
