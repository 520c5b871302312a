"""numba loops on arrays. They are serial and release the GIL: Spark or a thread pool runs them in parallel."""
