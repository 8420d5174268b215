"""Everything that is written: the model, Zarr stores, exports and reports, and their publishing."""
