"""The summaries of what was read, in the log and in the output."""

from collections.abc import Iterable
from dataclasses import asdict

from downscaler.inputs.quality.summary import Summary
from downscaler.stores.folder import Folder
from downscaler.workflow.workplace import Workplace

INPUTS = "inputs.json"
_MOST_REMARKS = 12  # of one source, in the log


def say_remarks(summaries: Iterable[Summary], workplace: Workplace) -> None:
    for summary in summaries:
        remarks = summary.remarks()
        for remark in remarks[:_MOST_REMARKS]:
            workplace.progress.say(remark)
        if len(remarks) > _MOST_REMARKS:
            workplace.progress.say(f"`downscaler check` shows {len(remarks) - _MOST_REMARKS} more, as does {INPUTS}")


def write_summaries(folder: Folder, summaries: Iterable[Summary]) -> None:
    folder.write_json(INPUTS, [asdict(summary) for summary in summaries])
