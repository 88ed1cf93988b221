"""Spark plumbing: moving blocks of a sparse matrix to the kernels, with `mapInArrow` alone."""
