"""The stages, the cluster that runs them, and the commands."""
