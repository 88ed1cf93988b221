"""Moving blocks of a sparse matrix between Spark tasks, and calling the kernels on them."""
