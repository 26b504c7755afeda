"""Partitioned execution: shuffles, spill files, thread pools and Dask."""
