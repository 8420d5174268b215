extends: uib.yaml
gcms: {scenario: ssp126}
