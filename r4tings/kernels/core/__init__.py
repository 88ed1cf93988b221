"""Sparse matrices, ids, statistics and top-k selection, which all the other kernels build on."""
