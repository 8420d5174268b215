"""The commands that `methods` leaves, on the small and the large world, each beside its peer or its floor."""

import os
import shutil
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFE

import downscaler
from benchmarks.common import THIN, TWICE, beside, best_of, command, finish, heading, scratch, show, timed, warm_cluster
from benchmarks.methods import Peer
from benchmarks.peers import ensembles, files, reading, stock_gpflow
from benchmarks.worlds import LARGE, SEED, SMALL, remote_catalog, world
from downscaler.workflow.commands.fetch import downloads_for
from tests.copernicus import KEY, Store

COMPARED = ("modal", "pls", "qdm")
EXPORTED_MEMBERS = 10
MAP_STEP = 0.1  # degrees


class Bench:
    """One world. A row without a target stands beside a floor."""

    def __init__(self, path, size, cluster):
        self.job, self.folder, self.size, self.cluster = path, path.parent, size, cluster
        self.results, self.to = self.folder / "results", self.folder / "exported"
        self.to.mkdir()

    def row(self, name, words, function, peer, least=None, *, undo=lambda: None, repeats=3):
        """`undo` removes what would spare a call its work. `peer` is a function, or its seconds."""
        lines, times = [], []
        for repeat in range(repeats):
            if repeat:
                undo()
            lines.append(command(*words))
            undo()
            times.append(timed(function)[0])
        line = min(lines)
        seconds = best_of(repeats, peer) if callable(peer) else peer
        beside(name, line, min(times), seconds, least if self.size is LARGE else None)
        return line

    def preparing(self):
        job, folder = self.job, self.folder
        written, tp, cmip6 = folder / "new.yaml", f"{folder}/era5/tp_*.nc", folder / "CMIP6"
        init = partial(downscaler.init, written, target=[tp], gcms=str(cmip6))
        words = ("init", written, "--target", tp, "--gcms", cmip6)
        self.row("init", words, init, partial(reading.era5, folder, "tp"), undo=written.unlink)
        build = partial(downscaler.build_catalog, cmip6)
        self.row("catalog build", ("catalog", "build", cmip6), build, partial(files.listed, cmip6, self.to / "list"))
        catalog = remote_catalog(folder, rows=500 * self.size.sites)
        search = partial(downscaler.search_catalog, job, settings={"gcms.catalog": catalog})
        words = ("catalog", "search", job, f"--set=gcms.catalog={catalog}")
        self.row(
            f"catalog search, {500 * self.size.sites:,} rows", words, search, partial(files.searched, catalog), THIN
        )
        check = partial(downscaler.check, job, log="none")
        line = self.row(
            "check", ("check", job), check, lambda: (reading.observed(folder), reading.gcm_fields(folder)), THIN
        )
        show("check as a command, s", line, most=3)

    def fetching(self):
        settings = {"reanalysis.paths": f"{self.folder}/fetched/*.nc", "target.paths": f"{self.folder}/fetched/tp_*.nc"}
        downloads = list(downloads_for(downscaler.load_job(self.job, settings=settings)))
        words = ("fetch", "era5", self.job, *(f"--set={key}={value}" for key, value in settings.items()))
        with Store() as store, mock.patch.dict(os.environ, CDSAPI_URL=store.url, CDSAPI_KEY=KEY):
            fetch = partial(downscaler.fetch_era5, self.job, settings=settings, log="none")
            undo = partial(shutil.rmtree, self.folder / "fetched")
            self.row("fetch era5", words, fetch, partial(files.downloaded, downloads, self.to), THIN, undo=undo)

    def fitting(self):
        peer, output = Peer(self.job, self.size), self.folder / "fits"
        options, once = self.cluster | {"output": output}, {"undo": partial(shutil.rmtree, output), "repeats": 1}
        compare = partial(downscaler.compare, self.job, methods=COMPARED, **options)
        compare()
        shutil.rmtree(output)
        words = ("compare", self.job, "--output", output, "--methods", ",".join(COMPARED))
        seconds = sum(peer.evaluate(name) for name in COMPARED) - (len(COMPARED) - 1) * peer.reading
        self.row("compare " + ",".join(COMPARED), words, compare, seconds, TWICE, **once)
        # These peers fit a single mode for each set of predictors, which favours them.
        one_mode = stock_gpflow.mode_seconds(peer.training)
        ranking = RFE(RandomForestRegressor(40, min_samples_leaf=10, max_features=0.5), n_features_to_select=1)
        columns = peer.training.x[:, -8:]
        seconds = peer.reading + timed(ranking.fit, columns, peer.training.y[:, 0])[0] + columns.shape[1] * one_mode
        select = partial(downscaler.select, self.job, **options)
        self.row("select", ("select", self.job, "--output", output), select, seconds, TWICE, **once)
        words = ("evaluate", self.job, "--output", output, "--perfect-model", "Generated-A")
        perfect = partial(downscaler.perfect_model, self.job, "Generated-A", **options)
        self.row("evaluate --perfect-model", words, perfect, one_mode, TWICE, **once)

    def published(self):
        job, scenario = self.job, self.results / "ssp585"
        downscaler.run(job, **self.cluster)
        floors = {"run": files.stamps, "status": files.stamps, "verify": files.checksums}
        for name, floor in floors.items():
            function = partial(getattr(downscaler, name), job, log="none")
            self.row(
                name + ", with nothing to do" * (name == "run"), (name, job), function, partial(floor, self.results)
            )
        self.row("report", ("report", job), partial(downscaler.report, job), partial(files.empty_charts, 3))
        exports = {
            "members": (partial(files.members, count=EXPORTED_MEMBERS), THIN),
            "series": (files.series, TWICE),
            "change-factors": (files.change_factors, THIN),
            "subset": (files.subset, THIN),
        }
        for what, (peer, least) in exports.items():
            members = range(EXPORTED_MEMBERS) if what == "members" else None
            words = ("export", job, what, *([f"--members=0-{EXPORTED_MEMBERS - 1}"] if members else []))
            export = partial(downscaler.export, job, what, members=members)
            self.row(f"export {what}", words, export, partial(peer, scenario, self.to), least)

    def mapping(self):
        stations, to, count = self.folder / "mapped.csv", self.to / "map.nc", self.size.sites // 2
        lat, lon, noise = np.random.default_rng(SEED).random((3, count))
        rain = 3 + np.sin(9 * lat) * np.cos(5 * lon) + noise
        pd.DataFrame({"id": range(count), "lat": 30 + 8 * lat, "lon": 72 + 10 * lon, "rain": rain}).to_csv(
            stations, index=False
        )
        options = {"column": "rain", "metric": "ard", "step": MAP_STEP, "to": to}
        words = ("interpolate", stations, *(f"--{key}={value}" for key, value in options.items()))
        peer = partial(files.gauge_map, stations, self.to / "plain.nc", MAP_STEP)
        self.row(
            f"interpolate, {count} gauges", words, partial(downscaler.interpolate, stations, **options), peer, THIN
        )

    def demo(self):
        folder = self.folder / "demo"
        demo = partial(downscaler.demo, folder, **self.cluster)
        summary = demo().summary
        shutil.rmtree(folder)
        values = summary["members"] * summary["sites"] * 12 * (np.ptp(summary["years"]) + 1)
        floor = values / ensembles.bare_rate(self.folder)
        self.row("demo", ("demo", folder), demo, floor, undo=partial(shutil.rmtree, folder), repeats=1)


if __name__ == "__main__":
    show("--help, s", min(command("--help") for _ in range(3)), most=0.3)
    with warm_cluster() as cluster:
        for size in (SMALL, LARGE):
            with scratch() as folder:
                bench = Bench(world(folder, size), size, cluster)
                heading(f"{size.sites} sites, {size.years} years")
                parts = [bench.preparing, bench.fetching, bench.fitting, bench.published, bench.mapping]
                for part in parts + [bench.demo] * (size is SMALL):
                    part()
    finish()
