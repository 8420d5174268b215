"""The regressions from features to latent precipitation."""
