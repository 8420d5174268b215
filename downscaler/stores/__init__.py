"""What is kept: Zarr stores, model files and the cache, and their publishing."""
