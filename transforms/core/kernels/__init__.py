"""numba kernels. Each file holds its kernels and their helpers, because numba invalidates caches by file."""
