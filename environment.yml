# The compiled libraries. Wheels of these beside conda's ESMF give CXXABI errors, so they come
# from conda-forge; pip adds the rest from pyproject.toml.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - numpy=1.26
  - tensorflow=2.19.*=cpu*
  - tf-keras=2.19
  - esmf=*=nompi*
  - xesmf
  - bokeh
  - cf-units
  - cfgrib
  - cftime
  - dask
  - distributed
  - gcsfs
  - geopandas-base
  - h5netcdf
  - intake-esm
  - matplotlib-base
  - netcdf4
  - pip
  - pyarrow<25
  - pyogrio
  - pyproj
  - s3fs
  - scikit-learn
  - xarray
  - zarr>=3.1
