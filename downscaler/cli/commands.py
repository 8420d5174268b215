"""The commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

import downscaler
from downscaler.cli import summaries
from downscaler.cli.options import JobFile, listed, member_numbers, with_job_options, year_span
from downscaler.core.errors import InputError

Folds = Annotated[int | None, typer.Option(min=2, help="Cross-validate over this many blocks of years.")]
_STYLE: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None, "pretty_exceptions_enable": False}
app = typer.Typer(
    help="Ensembles of fine-scale precipitation and daily weather from climate models.", add_completion=False, **_STYLE
)
catalog = typer.Typer(help="Build or search an Intake-ESM catalog.", **_STYLE)
fetch = typer.Typer(help="Download inputs.", **_STYLE)
app.add_typer(catalog, name="catalog")
app.add_typer(fetch, name="fetch")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"downscaler {version('downscaler')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
@with_job_options
def demo(folder: Annotated[Path, typer.Argument(metavar="DIR")] = Path("demo"), **options: Any) -> None:
    """Generate a sample world and run the main job on it."""
    summaries.projected(downscaler.demo(folder, **options))


@app.command(context_settings={"allow_extra_args": True})
def init(
    context: typer.Context,
    job: Annotated[Path, typer.Argument(metavar="JOB")] = Path("job.yaml"),
    target: Annotated[list[str] | None, typer.Option(help="Fine-scale precipitation: a file or a quoted glob.")] = None,
    reanalysis: Annotated[list[str] | None, typer.Option(help="Predictor files: a file or a quoted glob.")] = None,
    gcms: Annotated[str | None, typer.Option(help="A folder of model files, or an Intake-ESM catalog.")] = None,
    units: Annotated[str | None, typer.Option(help="The target's units, if its file does not say.")] = None,
    stations: Annotated[str | None, typer.Option(help="For gauges: the CSV of their positions.")] = None,
    outline: Annotated[str | None, typer.Option(help="The basin: GeoJSON, a GeoPackage or a shapefile.")] = None,
) -> None:
    """Write a commented job for your own files."""
    if context.args or job.suffix in (".nc", ".csv", ".zarr", ".grib"):
        surplus = context.args[0] if context.args else job
        raise InputError(f"{surplus}: belongs to no option. Quote a glob, as in --reanalysis 'era5/*.nc'.")
    path = downscaler.init(
        job,
        target=target or (),
        reanalysis=reanalysis or (),
        gcms=gcms,
        units=units,
        stations=stations,
        outline=outline,
    )
    print(f"Wrote {path}. Read it, then run: downscaler check {path}")


@app.command()
@with_job_options
def check(job: JobFile, **options: Any) -> None:
    """Find every problem in the job and its inputs; show the plan."""
    summaries.checked(downscaler.check(job, **options))


@app.command()
@with_job_options
def train(job: JobFile, **options: Any) -> None:
    """Fit on the train and test years, and write model/."""
    summaries.trained(downscaler.train(job, **options))


@app.command()
@with_job_options
def evaluate(
    job: JobFile,
    folds: Folds = None,
    perfect_model: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Train on this GCM's own history, and check its future.")
    ] = None,
    **options: Any,
) -> None:
    """Score the method on unseen years, and write evaluation/."""
    if perfect_model:
        summaries.perfect(downscaler.perfect_model(job, perfect_model, **options))
    else:
        summaries.evaluated(downscaler.evaluate(job, folds=folds, **options))


@app.command()
@with_job_options
def run(job: JobFile, **options: Any) -> None:
    """Do whatever is not yet done, through to stores and report."""
    summaries.projected(downscaler.run(job, **options))


@app.command()
@with_job_options
def compare(
    job: JobFile,
    methods: Annotated[str | None, typer.Option(help="Such as modal,pls,cluster:paper. All by default.")] = None,
    folds: Folds = None,
    **options: Any,
) -> None:
    """Score several methods on the same held-out years."""
    summaries.compared(downscaler.compare(job, methods=listed(methods), folds=folds, **options))


@app.command()
@with_job_options
def select(job: JobFile, **options: Any) -> None:
    """Choose among the job's predictors, within the training years."""
    summaries.selected(downscaler.select(job, **options))


@app.command()
@with_job_options
def status(job: JobFile, **options: Any) -> None:
    """Show what is done, out of date or under way."""
    summaries.states(downscaler.status(job, **options))


@app.command()
@with_job_options
def verify(job: JobFile, **options: Any) -> None:
    """Read every published file, and find those missing or altered."""
    damage = downscaler.verify(job, **options)
    summaries.verified(damage)
    if any(damage.values()):
        raise typer.Exit(1)


@app.command()
@with_job_options
def export(
    job: JobFile,
    what: Annotated[
        str,
        typer.Argument(
            metavar="WHAT", help="members, series, change-factors or subset; for days, raven, swat, wflow or table."
        ),
    ],
    to: Annotated[Path | None, typer.Option(help="The folder; export/<scenario> under the output by default.")] = None,
    members: Annotated[str | None, typer.Option(help="Such as 0,5,10-19.")] = None,
    subset: Annotated[int | None, typer.Option(help="Pick this many members, from dry to wet.")] = None,
    units: Annotated[str, typer.Option(help="mm/day or mm/month.")] = "mm/day",
    by: Annotated[str | None, typer.Option(help="Days by basin, subbasins, bands or sites.")] = None,
    years: Annotated[str | None, typer.Option(help="Only these years' days, such as 2071-2100.")] = None,
    grid: Annotated[Path | None, typer.Option(help="wflow's static maps, whose grid to write on.")] = None,
    elevation: Annotated[float | None, typer.Option(help="In metres, for stations that have none.")] = None,
    **options: Any,
) -> None:
    """Write members as NetCDF, series as CSV, change factors, or a hydrology model's days."""
    options |= {"by": by, "years": year_span(years), "grid": grid, "elevation": elevation}
    chosen = member_numbers(members)
    summaries.written(downscaler.export(job, what, to=to, members=chosen, subset=subset, units=units, **options))


@app.command()
@with_job_options
def ask(
    job: JobFile,
    event: Annotated[
        str, typer.Argument(metavar="EVENT", help="Such as '{months: [6, 7, 8, 9], above: {like: 2010}}', or a name.")
    ],
    by: Annotated[int | None, typer.Option(help="Also give the chance of at least one by this year.")] = None,
    since: Annotated[int | None, typer.Option(help="The first year of that; this year by default.")] = None,
    warming: Annotated[float | None, typer.Option(help="Answer at this warming level, and not by horizon.")] = None,
    **options: Any,
) -> None:
    """Give the chance of an event in each region, from the published members."""
    summaries.answered(downscaler.ask(job, event, by=by, since=since, warming=warming, **options))


@app.command()
@with_job_options
def report(job: JobFile, **options: Any) -> None:
    """Write one page across all the published scenarios."""
    summaries.written([downscaler.report(job, **options)])


@app.command()
def interpolate(
    stations: Annotated[
        str, typer.Argument(metavar="STATIONS", help="The CSV of gauge positions, or the station NetCDF of --values.")
    ],
    to: Annotated[Path, typer.Option(help="The NetCDF file to write.")],
    values: Annotated[str | None, typer.Option(help="A CSV of the gauges' series, or of one value a year.")] = None,
    column: Annotated[str | None, typer.Option(help="Map this column of STATIONS instead.")] = None,
    statistic: Annotated[str, typer.Option(help="mean, gev (return levels) or factors (gauges over --grid).")] = "mean",
    units: Annotated[str | None, typer.Option(help="The units of the values.")] = None,
    grid: Annotated[str | None, typer.Option(help="A precipitation file whose grid to use.")] = None,
    grid_units: Annotated[str | None, typer.Option(help="That file's units, if it does not say.")] = None,
    step: Annotated[float | None, typer.Option(min=0.001, help="Or a grid of this spacing, in degrees.")] = None,
    crs: Annotated[str | None, typer.Option(help="The coordinate system of projected positions.")] = None,
    elevation: Annotated[str | None, typer.Option(help="An elevation grid, for elevation and slope.")] = None,
    coast: Annotated[str | None, typer.Option(help="A coastline or land mask, for distance to the coast.")] = None,
    metric: Annotated[str, typer.Option(help="auto, coordinates, ard or cholesky.")] = "auto",
    outline: Annotated[str | None, typer.Option(help="For factors: the basin. By default all of --grid.")] = None,
    basin_total: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LEAST MOST", help="For factors: its yearly total, in mm.")
    ] = None,
) -> None:
    """Map a gauge statistic onto a grid, with its uncertainty."""
    summaries.interpolated(downscaler.interpolate(**locals()))


@catalog.command()
def build(
    folder: Annotated[str, typer.Argument(metavar="DIR")],
    to: Annotated[Path | None, typer.Option(help="The file; DIR/catalog.json by default.")] = None,
) -> None:
    """Write an Intake-ESM catalog of the model files below a folder."""
    summaries.written([downscaler.build_catalog(folder, to)])


@catalog.command()
@with_job_options
def search(job: JobFile, **options: Any) -> None:
    """Show the runs that have all that the job needs, and what the others lack."""
    summaries.searched(downscaler.search_catalog(job, **options))


@fetch.command()
@with_job_options
def era5(
    job: JobFile,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the requests, and send none.")] = False,
    **options: Any,
) -> None:
    """Fetch what the job needs from the Copernicus store; resumes where it stopped."""
    summaries.fetched(downscaler.fetch_era5(job, dry_run=dry_run, **options), dry_run=dry_run)
