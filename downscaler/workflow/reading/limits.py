"""Jobs that are refused for their size, or for events that the record cannot hold."""

from downscaler.core.calendars import calendar_month
from downscaler.core.errors import InputError
from downscaler.inputs.target import Record
from downscaler.job import Job

LARGEST_ENSEMBLE = 20 * 10**12  # bytes
_BYTES_PER_VALUE = 5  # random digits do not compress, and the cells outside a basin cost a little
MOST_MEMBERS = 200_000
_DAILY_VARIABLES = 5


def ensemble_bytes(job: Job, sites: int, runs: int) -> int:
    return _BYTES_PER_VALUE * runs * job.ensemble.draws * 12 * (job.years[1] - job.years[0] + 1) * sites


def daily_bytes(job: Job, sites: int, runs: int) -> int:
    """Of one variable."""
    return int(_BYTES_PER_VALUE * runs * job.daily_draws * 365.25 * (job.years[1] - job.years[0] + 1) * sites)


def require_within_limits(job: Job, record: Record, runs: int) -> None:
    size, members = ensemble_bytes(job, len(record.sites), runs), runs * job.ensemble.draws
    size += _DAILY_VARIABLES * daily_bytes(job, len(record.sites), runs)
    if size > LARGEST_ENSEMBLE or members > MOST_MEMBERS:
        raise InputError(
            f"The ensemble would have {members:,} members and {size / 1e12:.1f} TB; the limits are "
            f"{MOST_MEMBERS:,} and {LARGEST_ENSEMBLE / 1e12:.0f} TB. Lower `ensemble.draws`, `daily.draws` or "
            "`gcms.runs`."
        )
    held = set((calendar_month(record.months) + 1).tolist())
    for event in job.extremes.events:
        if not held >= set(event.months):
            raise InputError(f"The event '{event.name}' needs months that the target lacks. It has {sorted(held)}.")
