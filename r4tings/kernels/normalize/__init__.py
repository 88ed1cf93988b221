"""Rescaling ratings, and the biases of the baseline estimate."""
