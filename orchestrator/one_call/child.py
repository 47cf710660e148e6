"""The process that drives a call's sweep: ``python -m`` this, a packed sweep, out, an address.

A driver takes over signals, descriptors and Ray's settings, and may have to exit at once. None of
that may happen to a notebook's kernel.
"""

import logging
import os
import signal
import sys
import threading
from pathlib import Path

from grovetune.cluster.local import keep_ray_private
from grovetune.cluster.places import run_at
from grovetune.errors import GrovetuneError, InputError
from grovetune.sweepfile import call

BAD_INPUT = 2


def main(path: str, out: str, address: str) -> int:
    threading.Thread(target=_end_with_caller, daemon=True).start()
    logging.getLogger("grovetune").addHandler(logging.NullHandler())  # the progress shows its words
    try:
        if not address:
            keep_ray_private()  # before unpickling, which may import Ray
        sweep = call.load(Path(path), Path.cwd()).with_sources_from(Path(out))
        return run_at(sweep, Path(out), address or None)
    except GrovetuneError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else 1


def _end_with_caller() -> None:
    os.read(0, 1)  # nothing is ever written, so this returns when the caller has gone
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
