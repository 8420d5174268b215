"""Run jobs on Slurm workers through dask-jobqueue, with mutual TLS.

python deploy/slurm/run.py jobs/uib-ssp*.yaml --tls deploy/tls --workers 8 --gpus 1
"""

import argparse
import sys
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Security

import downscaler


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+")
    parser.add_argument("--tls", type=Path, required=True, help="from make-certificates.sh, on a shared disk")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--gpus", type=int, choices=(0, 1), default=0, help="per worker")
    parser.add_argument("--queue")
    parser.add_argument("--walltime", default="04:00:00")
    parser.add_argument("--host", help="the scheduler's address, if not this machine's main one")
    given = parser.parse_args()
    ca, cert, key = (str(given.tls.resolve() / f"{name}.pem") for name in ("ca", "cert", "key"))
    roles = {
        f"tls_{role}_{kind}": path
        for role in ("client", "scheduler", "worker")
        for kind, path in (("cert", cert), ("key", key))
    }
    with SLURMCluster(
        cores=1,
        memory="8GB",
        queue=given.queue,
        walltime=given.walltime,
        job_extra_directives=["--gres=gpu:1"] * given.gpus,
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        security=Security(require_encryption=True, tls_ca_file=ca, **roles),
        scheduler_options={"dashboard_address": "127.0.0.1:8787", "host": given.host},
    ) as cluster:
        cluster.scale(given.workers)
        for job in given.jobs:
            result = downscaler.run(
                job, scheduler=cluster.scheduler_address, tls_ca_file=ca, tls_cert=cert, tls_key=key
            )
            print(result.report)


if __name__ == "__main__":
    try:
        main()
    except downscaler.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
