"""The command line. It parses, calls the package's function of the same name, and prints."""

import gc
import os
import signal
import sys
import traceback
from itertools import pairwise
from types import FrameType

from downscaler.core.errors import FitError, InputError, RunError


class _Stopped(BaseException):
    pass


def _stop(number: int, _: FrameType | None) -> None:
    # A second signal must not cut short the closing of the workers.
    for name in (signal.SIGINT, signal.SIGTERM):
        signal.signal(name, signal.SIG_IGN)
    raise _Stopped(number)


def main() -> None:
    """Exit status: 0 done, 2 bad job or input, 1 anything else."""
    from downscaler.cli.commands import app

    gc.set_threshold(50_000)  # the default collects over and over during the imports
    for name in (signal.SIGINT, signal.SIGTERM):
        signal.signal(name, _stop)
    try:
        app(prog_name="downscaler")
    except InputError as error:
        _fail(str(error), 2)
    except _Stopped:
        _fail("Stopped. Run the same command again to resume.", 1)
    except (FitError, RunError, OSError) as error:
        _fail(str(error), 1)
    finally:
        gc.freeze()  # spares the last collection


def _fail(message: str, status: int) -> None:
    if os.environ.get("DOWNSCALER_TRACEBACK"):
        traceback.print_exc()
    if "--log=json" in sys.argv or ("--log", "json") in pairwise(sys.argv):
        from downscaler.workflow.running.progress import Progress

        progress = Progress("json")
        for line in message.splitlines():
            progress.say(line, error=True)
    else:
        print(*(f"error: {line}" for line in message.splitlines()), sep="\n", file=sys.stderr)
    sys.exit(status)
