"""The pages. Each is a stage of its own, so that a new template or release redoes nothing else."""

import json
from dataclasses import dataclass
from importlib import resources

from downscaler.stores.folder import Folder
from downscaler.workflow.stages.base import Annex, Built
from downscaler.workflow.stages.keys import Input, digest
from downscaler.workflow.workplace import Workplace


def template() -> Input[None]:
    return Input(digest(resources.files("downscaler.products.report").joinpath("page.html").read_text()), None)


@dataclass(frozen=True)
class Page(Annex):
    file, libraries = "report.html", ("downscaler", "matplotlib", "jinja2")

    result: Input[str]  # the one that it shows, by name and by key
    template: Input[None]

    @property
    def name(self) -> str:
        return f"{self.result.value} report"


@dataclass(frozen=True)
class ScenarioReport(Page):
    version = 3

    evaluation: Input[Folder]

    def build(self, workplace: Workplace, folder: Folder) -> Built:
        from downscaler.products.report.scenario import report_page

        tasks = self.tasks(workplace, "report", folder)
        page = report_page(folder, json.loads(self.evaluation.value["skill.json"]), tasks)
        folder[self.file] = workplace.workers.compute(tasks, page, "Writing the report")
        return Built()


@dataclass(frozen=True)
class ComparisonReport(Page):
    version = 1

    def build(self, workplace: Workplace, folder: Folder) -> Built:
        from downscaler.products.report.methods import comparison_page

        folder[self.file] = comparison_page(folder.read_json("comparison.json"))
        return Built()
