"""What a scenario's stores say of how they were made."""

import json
from typing import Any

from downscaler.grids.weights import regridder_for
from downscaler.inputs.credits import Credits, merged
from downscaler.inputs.target import Record
from downscaler.job import Job
from downscaler.model.observations import Observed
from downscaler.stores import cf
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.reading.plan import Plan

CHANGE_NOTES = {
    "gcm": "The slow change in each calendar month's mean is imposed from the driving run's own precipitation "
    "on its own cells, and the spread follows the run's. It is not validated.",
    "predictors": "The change is the predictors' whole change, passed through a model that was "
    "fitted on month-to-month weather. With moisture or temperature it can be far too large.",
}


def scenario_credits(observed: Observed, plan: Plan) -> Credits:
    of_temperature = plan.temperature.credits if plan.temperature else {}
    return observed.credits | of_temperature | merged(item.verdict.credits for item in plan.runs)


def scenario_attributes(job: Job, observed: Observed, record: Record, plan: Plan) -> dict[str, Any]:
    attrs = cf.provenance(job, scenario_credits(observed, plan), regridder_for(job.reanalysis)) | {
        "scenario": gcms_of(job).scenario,
        "weather": job.ensemble.weather,
        "change": job.change,
        "change_note": CHANGE_NOTES[job.change],
        "reference_period": "{}-{}".format(*job.periods.present),
        "target": cf.without_secrets(json.dumps(list(record.credits))),
        "left_out": cf.without_secrets(json.dumps(plan.left_out | plan.not_at_levels(job.periods.warming_levels))),
    }
    if stand_ins := [item for item in plan.runs if item.verdict.reference != job.periods.present]:
        attrs["reference_note"] = "{}-{} stands in for {}, which these runs do not cover: {}.".format(
            *stand_ins[0].verdict.reference, attrs["reference_period"], ", ".join(str(item.run) for item in stand_ins)
        )
    return attrs
