"""The commands evaluate and tune: scoring configs on a split, and the report."""
