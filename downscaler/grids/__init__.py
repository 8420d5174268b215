"""The coarse grid that reanalysis and GCMs share, and the ways onto it and off it."""
