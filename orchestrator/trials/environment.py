"""The variables that a trial starts with, and the files that they name."""

import json
import os
import re
import time
from pathlib import Path
from typing import Any

import yaml

from grovetune.space.values import plain
from grovetune.trials import guest
from grovetune.trials.guest import signal_records, snapshot_overlay
from grovetune.trials.guest.relaying import WANTED
from grovetune.trials.launch import Launch, Order

# A trial that prints its environment must not give the token away, and without it cannot join
# the worker's Ray.
RAYS_OWN = (
    "RAY_AUTH_TOKEN", "RAY_AUTH_MODE", "RAY_ADDRESS", "RAY_JOB_ID", "RAY_RAYLET_PID",
    "RAY_JOB_CONFIG_JSON_ENV_VAR",
)  # fmt: skip
MAX_WORD_COUNT, MAX_WORD_LENGTH = 100, 200  # Linux limits a variable to 128 KiB
SITE_FILES = {
    "report_only/grovetune.py": f"from {guest.NAME}.reporting import report\n",
    "grovetune_guest-0.dist-info/METADATA": "Name: grovetune-guest\nVersion: 0\n",
    "grovetune_guest-0.dist-info/entry_points.txt": f"""
[lightning.pytorch.callbacks_factory]
grovetune = {guest.NAME}.lightning_relay:for_lightning
[pytorch_lightning.callbacks_factory]
grovetune = {guest.NAME}.lightning_relay:for_pytorch_lightning
""",
}


class Environment:
    """One worker's. Its ``site`` folder puts ``guest`` within reach of any Python."""

    def __init__(self, launch: Launch, scratch: Path) -> None:
        self._launch = launch
        self._site, self._parameters = scratch / "site", scratch / "parameters.yaml"
        for name, text in SITE_FILES.items():
            (self._site / name).parent.mkdir(parents=True, exist_ok=True)
            (self._site / name).write_text(text)
        self.signal_records = scratch / "signals"
        self.signal_records.mkdir()
        source = Path(guest.__file__).parent
        (self._site / guest.NAME).symlink_to(source)
        (self._site / "sitecustomize.py").symlink_to(source / "startup.py")

    def prepare(self, order: Order) -> dict[str, str]:
        """Write and clear the files for a new trial, and return that trial's own variables."""
        self._parameters.write_text(wandb_parameters(order.config))
        for record in self.signal_records.iterdir():
            record.unlink()
        return order.variables | {snapshot_overlay.START_TIME_VARIABLE: repr(time.time())}

    def variables(self, argv: list[str], port: int) -> dict[str, str]:
        launch = self._launch
        hidden = [
            "WANDB_SWEEP_ID",
            "LOCAL_RANK",
            snapshot_overlay.SNAPSHOT_VARIABLE,
            *(RAYS_OWN if "RAY_AUTH_TOKEN" in os.environ else ()),
        ]
        hidden += ["PYTHONHOME"] if launch.python else []
        variables = {name: value for name, value in os.environ.items() if name not in hidden}
        variables |= launch.environment | {
            "PYTHONUNBUFFERED": "1",
            "PYTHONPATH": _first_in("PYTHONPATH", self._site),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "PET_MASTER_PORT": str(port),  # torchrun's
            "WANDB_SWEEP_PARAM_PATH": str(self._parameters),
            WANTED: json.dumps([launch.metrics, launch.counter]),
        }
        # A Python process that has one of the parameters, or a script that the command names.
        words = [word for word in argv if "=" in word or word.startswith("--")]
        words += re.findall(r"""[^\s;&|()'"]+\.py\b""", " ".join(argv))
        header = [str(self.signal_records), str(os.getpid())]
        identifying = [word for word in words if len(word) < MAX_WORD_LENGTH][-MAX_WORD_COUNT:]
        variables[signal_records.VARIABLE] = "\n".join([*header, *identifying])
        if launch.snapshot:
            variables[snapshot_overlay.SNAPSHOT_VARIABLE] = launch.snapshot
            variables[snapshot_overlay.ROOT_VARIABLE] = os.path.realpath(launch.folder or ".")
        if launch.python:  # so that python and torchrun, in a shell script, are that environment's
            variables["PATH"] = _first_in("PATH", Path(launch.interpreter).parent)
        return variables


def wandb_parameters(config: dict[str, Any]) -> str:
    """The file for ``wandb.config``. In JSON, W&B would read 1e-05 as text."""
    entries = {name: {"value": value} for name, value in plain(config).items()}
    return yaml.safe_dump({"wandb_version": 1, **entries})


def _first_in(variable: str, folder: Path) -> str:
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
