"""A scenario's days: their stores, and the tasks that fill them."""

from dataclasses import dataclass, replace
from typing import Any

from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, months_of, within
from downscaler.core.tasks import Tasks
from downscaler.grids.factor_uncertainty import scaled
from downscaler.model.daily.drawn import drawn_member
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.members import DailyMember
from downscaler.model.daily.months import MonthlyWeather
from downscaler.model.daily.pilots import solved_change
from downscaler.model.daily.storms import RunChange
from downscaler.model.temperature.members import RunTemperature, change_at_sites
from downscaler.products.daily.indices import Indexer, MemberIndices, indices_of
from downscaler.products.daily.on_demand import StoredMembers, months_with_days
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.stores import cf
from downscaler.stores.chunked import Chunks
from downscaler.stores.daily import DAILY, DAILY_SERIES, DayState, DayStore, DayWriter, save_state
from downscaler.workflow.projecting.daily_extremes import daily_extremes_tasks, keep_indices
from downscaler.workflow.projecting.preparing import Ensemble
from downscaler.workflow.projecting.temperature import temperature_sampler
from downscaler.workflow.stages.day_fitting import DayFitting

STORM_NOTES = {
    "gcm": "Wet days' frequency and quantiles change as the driving run's own do. That is imposed, not validated.",
    "warming": "The wettest day is assumed to grow by about 6% per kelvin of local warming, within the month's total.",
    "none": "Storms change only with the month's total, which is likely to understate the growth of the wettest days.",
}


@dataclass(frozen=True)
class DailyPlan:
    """What a scenario declares of its days."""

    fitting: DayFitting
    draws: int
    change: str
    events: tuple[job.DayEvent, ...]


def daily_tasks(
    tasks: Tasks,
    ensemble: Ensemble,
    plan: DailyPlan,
    attrs: dict[str, Any],
    *,
    model: DayModel,
    design: Delayed,
    prepared: list[Delayed],  # by run
    temperatures: list[Delayed | None],  # by run
    written: dict[tuple[int, int], Delayed],  # by run and draw, the task after which its months are stored
    labels: list[str],
) -> tuple[list[Delayed], list[Delayed]]:
    """Those of the members, and those of the other stores. All give their `Chunks`."""
    shared, of_days, layout = tasks.shared(ensemble), tasks.shared(model), ensemble.layout
    attrs = attrs | {"storm_change": plan.change, "storm_change_note": STORM_NOTES[plan.change]}
    changes = [
        tasks(_run_change, shared, of_days, plan.change, temperatures[run], run, after, kind="read")
        for run, after in enumerate(prepared)
    ]
    begun = tasks(_begin, shared, of_days, plan.draws, design, changes, attrs, kind="write")
    members = [
        tasks.named(f"days {labels[run]}")(
            _write_member,
            shared,
            of_days,
            plan.events,
            plan.draws,
            changes[run],
            temperatures[run],
            run,
            draw,
            written[run, draw],
            begun,
            kind="write",
        )
        for run in range(len(layout.runs))
        for draw in range(plan.draws)
    ]
    return members, daily_extremes_tasks(tasks, ensemble, of_days, plan.draws, plan.events, design, members, attrs)


def _run_change(
    ensemble: Ensemble, model: DayModel, change: str, temperature: RunTemperature | None, run: int, _prepared: object
) -> RunChange:
    reader, reference = ensemble.preparations[run].run.value, ensemble.layout.runs[run].reference
    warming, wet_days = None, reader.wet_days(reference, ensemble.workplace)
    if model.temperature or change == "warming":
        warming = change_at_sites(ensemble.model, reader.temperature(reference, ensemble.workplace), reference)
    own = RunChange(warming, wet_days, sharpens=change == "warming")
    if wet_days is None:
        return own
    # Draw 0 has the run's own weather, which its days agree with.
    pr = ensemble.samplers(run, ensemble.months(run))(0)
    tas = temperature_sampler(ensemble, temperature, run, 0) if temperature and model.temperature else None
    return solved_change(
        model, own, lambda maker, draw: drawn_member(maker, pr, tas, ensemble.key_of(run, draw)), reference
    )


def _stores(ensemble: Ensemble, model: DayModel, draws: int) -> tuple[DayStore, DayStore]:
    layout = ensemble.layout
    common = model.variables, len(layout.runs) * draws, months_with_days(model, layout.months)
    return DayStore(DAILY, *common, layout.sites.dims, layout.sites.shape), DayStore(
        DAILY_SERIES, *common, ("region",), (len(layout.regions),)
    )


def _begin(
    ensemble: Ensemble,
    model: DayModel,
    draws: int,
    design: EnsembleDesign,
    changes: list[RunChange],
    attrs: dict[str, Any],
) -> None:
    layout, folder = replace(ensemble.layout, model_weights=design.model_weights), ensemble.folder
    at_sites, in_regions = _stores(ensemble, model, draws)
    datasets = {
        DAILY: at_sites.dataset(cf.MAPPED)
        .merge(cf.site_axes(layout.sites))
        .assign_attrs(title="Downscaled daily weather"),
        DAILY_SERIES: in_regions.dataset({})
        .merge(cf.region_axes(layout.regions))
        .merge(layout.region_sizes())
        .assign_attrs(title="Area means of downscaled daily weather"),
    }
    for name, dataset in datasets.items():
        cf.write_store(dataset.assign_coords(layout.member_axis(draws)).assign_attrs(attrs), folder / name)
    save_state(DayState(model, tuple(changes), ensemble.seed), folder)


def _write_member(
    ensemble: Ensemble,
    model: DayModel,
    events: tuple[job.DayEvent, ...],
    draws: int,
    change: RunChange,
    temperature: RunTemperature | None,
    run: int,
    draw: int,
    *_before: object,
) -> Chunks:
    layout, periods = ensemble.layout, ensemble.periods(run)
    names = [(each.source_id, each.variant_label) for each in layout.runs]
    state = DayState(model, (change,) * len(names), ensemble.seed)
    member = StoredMembers(state, ensemble.folder, layout.months, names, layout.draws)(run * layout.draws + draw)
    at_sites, in_regions = (
        DayWriter(store, ensemble.folder, run * draws + draw) for store in _stores(ensemble, model, draws)
    )
    written = [period for period in periods if within(months_of(period), layout.years).all()]
    indexer = Indexer(layout.regions, events, _years_of(written))
    for months, days in member.stretches(model.variables):
        at_sites.add({name: layout.sites.to_frame(values) for name, values in days.items()})
        in_regions.add({name: layout.regions.mean(values) for name, values in days.items()})
        indexer.add(months, days)

    def beyond_the_store(period: Years) -> MemberIndices:
        of_temperature = (
            temperature_sampler(ensemble, temperature, run, draw) if temperature and model.temperature else None
        )
        pr = ensemble.samplers(run, ensemble.model.months_of(period))(draw)
        drawn = drawn_member(member.maker, pr, of_temperature, member.key)
        weather = indices_of(drawn, layout.regions, events)
        if factors is None or all(event.level.mm is None for event in events):
            return weather
        return weather.with_amounts(indices_of(_scaled(drawn, factors, 1), layout.regions, events), events)

    of_store, factors = indexer.result(), ensemble.factors(run, draw)
    if factors is not None:  # they are no weather
        of_store = indices_of(_scaled(member, factors, -1), layout.regions, events, _years_of(written)).with_amounts(
            of_store, events
        )
    keep_indices(ensemble, run, draw, [of_store.during(p) if p in written else beyond_the_store(p) for p in periods])
    return at_sites.chunks | in_regions.chunks


def _scaled(member: DailyMember, factors: NDArray, power: int) -> DailyMember:
    def read(rows: slice) -> MonthlyWeather:
        monthly = member.read(rows)
        return replace(monthly, pr=scaled(monthly.pr, monthly.months, factors, power=power))

    return replace(member, read=read)


def _years_of(periods: list[Years]) -> list[int]:
    return [year for first, last in periods for year in range(first, last + 1)]
