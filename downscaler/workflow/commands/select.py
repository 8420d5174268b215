"""`select`: choose among the job's predictors, and publish `selection/`."""

import io
import uuid
from dataclasses import dataclass
from typing import Any, Unpack

from ruamel.yaml import YAML

from downscaler.core.tasks import Tasks
from downscaler.inputs.credits import is_generated
from downscaler.model.selection import Selector
from downscaler.workflow.session import JobLike, Options, open_session


@dataclass(frozen=True)
class Selected:
    path: str
    predictors: str  # a `predictors:` block in YAML
    steps: list[dict[str, Any]]


def select(job: JobLike, **options: Unpack[Options]) -> Selected:
    """The job's predictors are the candidates, and its method the judge. The test years play no part."""
    from downscaler.products.report.methods import selection_curve

    with open_session(job, "select", **options) as session:
        session.results.require_writable(["selection"])
        with session.lock("selection"):
            version = session.current("selection", session.model_fingerprint)
            if version is None:
                selector = Selector(
                    session.observations, session.job, Tasks("fit", uuid.uuid4().hex), session.workers.compute
                )
                with session.progress.stage("Trying features") as advance:
                    predictors, steps = selector.select(advance)
                writer, text = YAML(typ="safe", pure=True), io.BytesIO()
                writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
                writer.dump(
                    {"predictors": [p.model_dump(mode="json", exclude_defaults=True) for p in predictors]}, text
                )
                folder = session.results.begin("selection")
                folder["predictors.yaml"] = text.getvalue()
                generated = is_generated(session.observations.credits)
                folder["curve.png"] = selection_curve(steps, generated=generated)
                folder.write_json("steps.json", steps)
                version = session.results.publish("selection", folder, session.model_fingerprint, {})
        path = session.results.location("selection").url
        return Selected(path, version.folder["predictors.yaml"].decode(), version.folder.read_json("steps.json"))
