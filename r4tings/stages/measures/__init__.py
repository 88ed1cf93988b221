"""The similarity measures, one to a file."""
