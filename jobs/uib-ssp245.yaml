extends: uib.yaml
gcms: {scenario: ssp245}
