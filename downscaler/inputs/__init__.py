"""Files and catalogs in, clean monthly fields out: CMIP6 names, known units, one time axis."""
