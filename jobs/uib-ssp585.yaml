extends: uib.yaml
gcms: {scenario: ssp585}
