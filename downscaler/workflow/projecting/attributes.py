"""What a scenario's stores say of how they were made."""

import json
from typing import Any

from downscaler.inputs.credits import merged
from downscaler.model.temperature import SiteTemperature
from downscaler.stores import cf
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.reading.plan import Plan
from downscaler.workflow.session import Session

CHANGE_NOTES = {
    "gcm": "The slow change in each season's mean and relative spread is imposed from the driving "
    "run's own precipitation at the coarse scale. It is not validated.",
    "predictors": "The change is the predictors' whole change, passed through a model that was "
    "fitted on month-to-month weather. With moisture or temperature it can be far too large.",
}


def scenario_attributes(session: Session, plan: Plan, temperature: SiteTemperature | None) -> dict[str, Any]:
    job = session.job
    credits = session.observations.credits | (temperature.credits if temperature else {})
    credits |= merged(item.credits for item in plan.runs)
    attrs = cf.provenance(job, credits, session.regridder) | {
        "scenario": gcms_of(job).scenario,
        "change": job.change,
        "change_note": CHANGE_NOTES[job.change],
        "reference_period": "{}-{}".format(*job.periods.present),
        "target": cf.without_secrets(json.dumps(list(session.observations.target.credits))),
        "left_out": cf.without_secrets(json.dumps(plan.left_out)),
    }
    if stand_ins := [item for item in plan.runs if item.reference != job.periods.present]:
        attrs["reference_note"] = "{}-{} stands in for {}, which these runs do not cover: {}.".format(
            *stand_ins[0].reference, attrs["reference_period"], ", ".join(str(item.run) for item in stand_ins)
        )
    return attrs
