"""A trial's ``sitecustomize``, which Python runs as it starts. Any version must be able to."""

import os
import sys

if sys.version_info >= (3, 8):  # noqa: UP036
    import importlib.machinery
    import importlib.util

    here = os.path.dirname(__file__)
    importlib.import_module("_grovetune_guest.snapshot_overlay").install()
    importlib.import_module("_grovetune_guest.signal_records").install()
    importlib.import_module("_grovetune_guest.on_import").adapt_libraries()
    rank = os.environ.get("LOCAL_RANK", "")
    if rank.isdigit():
        importlib.import_module("_grovetune_guest.ranks").mark_output_of(int(rank))
    if not importlib.util.find_spec("grovetune"):
        sys.path.append(os.path.join(here, "report_only"))
    later = sys.path[sys.path.index(here) + 1 :]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:  # the one that this hides
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])
