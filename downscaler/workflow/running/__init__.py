"""Dask: the cluster, its tasks, and telling the user how they go."""
