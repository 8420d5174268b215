"""The observed temperature at the sites, on which each run's own departures are laid."""

import numpy as np

from downscaler.core.calendars import describe, months_of
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.grids.terrain import at_sites, read_orography
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.fields import AbsentError, read_field
from downscaler.inputs.gridded.request import Request
from downscaler.job import Job, Predictor
from downscaler.model.temperature import SiteTemperature
from downscaler.workflow.reading.candidates import Candidates
from downscaler.workflow.session import Session


def site_temperature(session: Session, candidates: Candidates) -> SiteTemperature | None:
    """None where the reanalysis or a run lacks it: temperature is an extra."""
    if not session.job.ensemble.temperature:
        return None
    try:
        temperature = read_site_temperature(session.job, session.target.sites)
    except AbsentError:
        return None
    except InputError as error:
        session.progress.say(f"No temperature is written: {error}")
        return None
    if not candidates.have_temperature:
        session.progress.say("No temperature is written: not every run has tas")
        return None
    return temperature


def read_site_temperature(job: Job, sites: Sites) -> SiteTemperature:
    own = next((p for p in job.predictors if p.variable == "tas" and not p.box), Predictor(variable="tas"))
    paths = expand([own.path] if own.path else job.reanalysis.paths)
    years = job.periods.fitted[0], job.periods.fitted[-1]
    tas = read_field(paths, Request("tas", box=sites.extent, years=years, units=own.units, name=own.name))
    surface = (
        at_sites(read_orography(job.reanalysis.orography, sites.extent)[0], sites) if job.reanalysis.orography else None
    )
    temperature = SiteTemperature.of(tas, sites, surface)
    missing = np.setdiff1d(months_of(job.periods.present), temperature.months)
    if len(missing):
        raise InputError(f"the reanalysis has no tas for {describe(missing)}.")
    return temperature
