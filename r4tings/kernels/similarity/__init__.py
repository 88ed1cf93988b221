"""Finding each member's neighbors: by sums over ratings, in a reduced space, or by regression."""
