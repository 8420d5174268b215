extends: uib.yaml
gcms: {scenario: ssp370}
