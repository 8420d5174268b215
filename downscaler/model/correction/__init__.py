"""Gauges over a grid: a multi-fidelity GP for the factors that correct it."""
