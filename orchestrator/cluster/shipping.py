"""Packing this package and the user's code for other machines. We are not on PyPI."""

import base64
import hashlib
import shutil
import zipfile
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grovetune.strategies
import grovetune.workloads

if TYPE_CHECKING:
    from grovetune.sweepfile.definition import Sweep

LARGEST_JOB, LARGEST_FROM_NODE = 100 << 20, 512 << 20  # bytes that Ray takes, by HTTP and directly
ANY_PATCH = "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL", "minor"  # or Ray wants one Python exactly
# Or a worker that exits would kill its trial, which the trial's guard gives time to save.
SPARING_TRIALS = {"RAY_kill_child_processes_on_worker_exit": "false"}


def copy_package(staging: Path) -> Path:
    """The package as one folder. In an editable install its three parts lie apart."""
    target, skip = staging / "grovetune", shutil.ignore_patterns("__pycache__")
    for part in (grovetune, grovetune.strategies, grovetune.workloads):
        source, inside = Path(str(part.__file__)).parent, part.__name__.partition(".")[2]
        shutil.copytree(source, target / inside, ignore=skip, dirs_exist_ok=True)
    return target


def runtime_env(sweep: "Sweep", staging: Path) -> dict[str, Any]:
    """Ray's description of what every worker gets, but for the user's folder."""
    return {
        "py_modules": [str(copy_package(staging)), *map(str, sweep.modules)],
        "env_vars": {"RAY_CHDIR_TO_TRIAL_DIR": "0", **SPARING_TRIALS},
    }


def build_wheel(staging: Path) -> Path:
    """A wheel of the installed package, so that pip on a new node fetches its requirements."""
    installed = metadata.distribution("grovetune")
    info = f"grovetune-{installed.version}.dist-info"
    package = copy_package(staging)
    files = {
        str(p.relative_to(staging)): p.read_bytes()
        for p in sorted(package.rglob("*"))
        if p.is_file()
    }
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = "".join(f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    wheel = staging / f"grovetune-{installed.version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return wheel


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
