"""A scenario's stages: thresholds, preparing runs, drawing, pooling and the stores."""
