"""Top-N lists, and results as rows with ids."""
