"""Training data, in memory or on Dask."""
