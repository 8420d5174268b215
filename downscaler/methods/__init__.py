"""The statistical models: fitted on features and observations, they draw members."""
