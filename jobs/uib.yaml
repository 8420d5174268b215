# The Upper Indus Basin, with the periods and predictors of Tazi et al. (2025).
# `downscaler fetch era5 jobs/uib.yaml` downloads the ERA5 files. Run a scenario's job, such as
# jobs/uib-ssp585.yaml; all four share one trained model.
target:
  paths: [era5/tp_*.nc]
region:
  box: {lat: [31, 37], lon: [72.25, 81.75]}   # add `outline:` with your own to keep only the basin
reanalysis:
  paths: [era5/*.nc]
  orography: era5/orography.nc
  resolution: 2
predictors:
  - {variable: prw, local: true}
  - {variable: tdps, local: true}
  - {variable: tas, box: {lat: [20, 40], lon: [65, 85]}, mean: true}
  # Over the basin. At 850 hPa that is nearly all below the ground, so the box takes in the plains.
  - {variable: zg, level: 200, box: &basin {lat: [28, 40], lon: [68, 86]}, eofs: 2}
  - {variable: zg, level: 500, box: *basin, eofs: 2}
  - {variable: zg, level: 850, box: {lat: [22, 44], lon: [60, 86]}, eofs: 2}
  # Over the Bay of Bengal.
  - {variable: zg, level: 200, box: &bengal {lat: [10, 16], lon: [83, 93]}, eofs: 2}
  - {variable: zg, level: 500, box: *bengal, eofs: 2}
  - {variable: zg, level: 850, box: *bengal, eofs: 2}
  # East of the Caspian Sea.
  - {variable: zg, level: 200, box: &caspian {lat: [35, 40], lon: [60, 70]}, eofs: 2}
  - {variable: zg, level: 500, box: *caspian, eofs: 2}
  - {variable: zg, level: 850, box: *caspian, eofs: 2}
  - {index: nao}
  - {index: nino34}
  - {index: nino4}
  - {static: elevation}
  - {static: slope}
  - {static: angle}
daily:
  paths: [era5/daily/*.nc]
  draws: 1
  change: warming   # `gcm` would download every run's daily pr for the whole globe
periods:
  train: [1970, 2004]
  test: [2005, 2019]
  reference: [1985, 2014]
  horizons: [[2041, 2070], [2071, 2100]]
gcms:
  catalog: ../catalogs/pangeo-cmip6.json
  scenario: ssp585
  common_to: [ssp126, ssp245, ssp370, ssp585]
  runs: 3
extremes:
  events:
    - {name: wet_monsoon, months: [6, 7, 8, 9], above: {percentile: 95}}
    - {name: two_dry_winters, months: [12, 1, 2, 3, 4], below: {percentile: 20}, years: 2}
ensemble: {draws: 30, weather: new, seed: 0, years: [1985, 2100]}
output: results/uib
