"""The schema of a job. `file` reads one from YAML."""

from downscaler.job.box import Box
from downscaler.job.daily import Daily, DayEvent
from downscaler.job.events import PERCENTILE_EVENTS, Event, Extremes, Level, PercentileEvent
from downscaler.job.method import METHODS, Method
from downscaler.job.periods import Periods
from downscaler.job.predictor import COARSE_PR, Predictor
from downscaler.job.sources import (
    Correction,
    Gcms,
    PrecipitationSource,
    Reanalysis,
    Region,
    Source,
    Target,
    Temperature,
)
from downscaler.job.whole import DEFAULT_HORIZONS, Ensemble, Job

__all__ = [
    "COARSE_PR",
    "DEFAULT_HORIZONS",
    "METHODS",
    "PERCENTILE_EVENTS",
    "Box",
    "Correction",
    "Daily",
    "DayEvent",
    "Ensemble",
    "Event",
    "Extremes",
    "Gcms",
    "Job",
    "Level",
    "Method",
    "PercentileEvent",
    "Periods",
    "PrecipitationSource",
    "Predictor",
    "Reanalysis",
    "Region",
    "Source",
    "Target",
    "Temperature",
]  # fmt: skip
