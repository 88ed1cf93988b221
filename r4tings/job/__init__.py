"""The commands behind the command line: run, explain, evaluate and tune."""
