"""What was read from a source, as `check` prints it and the output keeps it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import Years, calendar_month, year_of
from downscaler.core.sites import Sites
from downscaler.core.words import counted
from downscaler.inputs.files import list_paths
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.quality.notes import WHOLE, Notes


@dataclass(frozen=True)
class Account:
    """Of one gauge, or of a source as a whole."""

    years: Years | None  # None if it has no values
    share: float  # of the months of those years, in the seasons that the source has
    mean: float | None  # in the variable's units
    missing: dict[str, int]  # what was set to missing, and how often
    findings: tuple[str, ...]  # what looks wrong

    def text(self, units: str) -> str:
        if self.years is None:
            return "no values"
        return f"{self.years[0]}-{self.years[1]}, {self.share:.0%} present, mean {self.mean:.4g} {units}"

    def remarks(self) -> Iterator[str]:
        if self.missing:
            yield "Set to missing: " + "; ".join(f"{reason} ({number:,})" for reason, number in self.missing.items())
        yield from (f"Looks wrong: {finding}" for finding in self.findings)


@dataclass(frozen=True)
class Summary:
    variable: str
    units: str  # of the means
    files: str
    convention: str  # what the files' numbers were taken to be
    sites: int
    whole: Account
    gauges: dict[str, Account]
    left_out: dict[str, tuple[str, ...]]  # gauges, by reason

    @classmethod
    def of(
        cls, months: NDArray, values: NDArray, sites: Sites, request: Request, paths: Iterable[str], notes: Notes
    ) -> "Summary":
        """From monthly `values` [month, site]."""
        valid = np.isfinite(values)
        counts = valid.sum(axis=0)
        totals = values.sum(axis=0) if valid.all() else np.where(valid, values, 0).sum(axis=0)
        seasons, years = len(np.unique(calendar_month(months))), year_of(months).tolist()

        def account(held: NDArray, count: float, total: float, names: Iterable[str]) -> Account:
            missing: Counter[str] = Counter()
            for name in names:
                missing.update(notes.missing.get(name, ()))
            findings = tuple(finding for name in names for finding in notes.findings.get(name, ()))
            if not count:
                return Account(None, 0, None, dict(missing), findings)
            first, last = years[held.argmax()], years[-1 - held[::-1].argmax()]
            share = count / seasons / (last - first + 1)
            return Account((first, last), round(float(share), 4), float(total / count), dict(missing), findings)

        gauges = {name: account(valid[:, at], counts[at], totals[at], [name]) for at, name in enumerate(sites.names)}
        held = max(np.count_nonzero(counts), 1)
        unnamed = [WHOLE] if gauges else sorted({WHOLE, *notes.missing})
        whole = account(valid.any(axis=1), counts.sum() / held, totals.sum() / held, unnamed)
        files, convention = list_paths([PurePath(path).name for path in paths]), "; ".join(sorted(notes.conventions))
        return cls(
            str(request),
            request.definition.units,
            files,
            convention,
            np.count_nonzero(counts),
            whole,
            gauges,
            notes.left_out,
        )

    def of_gauges(self, names: Collection[str]) -> "Summary":
        """Without the other gauges' accounts."""
        return replace(self, gauges={name: account for name, account in self.gauges.items() if name in names})

    def leaving_out(self, reason: str, names: Collection[str]) -> "Summary":
        return replace(self, left_out=self.left_out | {reason: tuple(names)}) if names else self

    @property
    def looks_wrong(self) -> bool:
        return any(account.findings for account in (self.whole, *self.gauges.values()))

    def lines(self) -> list[str]:
        """All of it: a line for the source and for each gauge, each with its remarks below."""
        sites = counted(self.sites, "gauge" if self.gauges else "cell")
        lines = [f"{self.variable} from {self.files}: {self.convention}; {sites}, {self.whole.text(self.units)}"]
        lines += [f"  {remark}" for remark in (*self.whole.remarks(), *self._left_out())]
        if self.gauges and self.sites > len(self.gauges):
            lines.append(f"  In the region: {counted(len(self.gauges), 'gauge')}")
        for name, account in self.gauges.items():
            lines += [f"  {name}: {account.text(self.units)}", *(f"    {remark}" for remark in account.remarks())]
        return lines

    def remarks(self) -> list[str]:
        """For a log: what was set to missing in all, and each thing that looks wrong."""
        missing: Counter[str] = Counter()
        for account in (self.whole, *self.gauges.values()):
            for reason, number in account.missing.items():
                missing[reason.partition(", first ")[0]] += number
        findings = [f"{name} {finding}" for name, account in self.gauges.items() for finding in account.findings]
        together = replace(self.whole, missing=dict(missing), findings=(*self.whole.findings, *findings))
        return [f"{self.variable} from {self.files}. {remark}" for remark in (*together.remarks(), *self._left_out())]

    def _left_out(self) -> list[str]:
        return [f"Left out, {reason}: {', '.join(names)}" for reason, names in self.left_out.items()]


def distinct(summaries: Iterable[Summary | None]) -> tuple[Summary, ...]:
    """The first of each variable and set of files. The target's may be read again, for their days."""
    firsts: dict[tuple[str, str], Summary] = {}
    for summary in filter(None, summaries):
        firsts.setdefault((summary.variable, summary.files), summary)
    return tuple(firsts.values())
