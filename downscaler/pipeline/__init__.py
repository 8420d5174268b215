"""The commands: they call the stages in order, and own Dask and the caches."""
