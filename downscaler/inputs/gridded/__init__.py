"""NetCDF, Zarr and GRIB files as monthly fields."""
