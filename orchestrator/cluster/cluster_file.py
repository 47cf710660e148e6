"""A file for Ray's cluster launcher: reading it, and what we add to it."""

import copy
import importlib.metadata
import importlib.util
import shlex
from pathlib import Path
from typing import Any

from grovetune.cluster import on_host
from grovetune.cluster.shipping import ANY_PATCH
from grovetune.errors import GrovetuneError, InputError
from grovetune.sweepfile.yaml_file import YamlFile

WHEEL_FOLDER = "~/.grovetune/wheel"
ON_HOST = "~/.grovetune/on_host.py"


class ClusterFile:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.config = config = YamlFile(path).data
        self._validate()
        head = config["provider"].get("head_ip")
        self.has_own_machines = head is not None
        self.workers: list[str] = config["provider"].get("worker_ips", [])
        self.mark = f"{config['cluster_name']}@{head}"
        key = config.get("auth", {}).get("ssh_private_key")
        if key:
            config["auth"]["ssh_private_key"] = str(self.path.parent / Path(key).expanduser())

    @property
    def fewest_workers(self) -> int:
        if self.has_own_machines:
            count = len(self.workers)
            return min(count, *(self.config.get(f"{end}_workers", count) for end in ("min", "max")))
        kinds = self.config.get("available_node_types", {}).values()
        return sum(kind.get("min_workers", 0) for kind in kinds)

    def installing(self, wheel: Path) -> dict[str, Any]:
        """The config for Ray, with this package installed and each host checked."""
        from ray.autoscaler._private.util import prepare_config

        config, usual = copy.deepcopy(self.config), prepare_config(copy.deepcopy(self.config))
        config.setdefault("upscaling_speed", 1000)  # or Ray boots a few nodes at a time
        config["file_mounts"] = {
            **config.get("file_mounts", {}),
            f"{WHEEL_FOLDER}/{wheel.name}": str(wheel),
            ON_HOST: on_host.__file__,
        }
        mark = shlex.quote(self.mark)
        # pip keeps an installed copy that has the same version, so the second pass replaces it.
        install = f"python -m pip install --quiet {WHEEL_FOLDER}/{wheel.name}"
        config["setup_commands"] = [
            *config.get("setup_commands", []),
            f"python {ON_HOST} install {mark}",
            install,
            f"{install} --no-deps --force-reinstall",
        ]
        marked = f"export {on_host.MARK_VARIABLE}={mark} {'='.join(ANY_PATCH)}"
        for key in ("head_start_ray_commands", "worker_start_ray_commands"):
            config[key] = [
                f"python {ON_HOST} start {mark}",
                *(f"{marked}; {c}" for c in usual[key]),
            ]
        return config

    def _validate(self) -> None:
        import click
        import jsonschema
        from ray.autoscaler._private.util import prepare_config, validate_config

        if not importlib.util.find_spec("ray.autoscaler._private.auth_token"):
            raise GrovetuneError(
                f"--cluster needs a launcher that guards the cluster with a token, which Ray "
                f"{importlib.metadata.version('ray')}'s does not; install Ray 2.61 or later, or "
                "start the cluster yourself and give --address"
            )
        if self.config.get("auth_mode", "token") != "token":
            raise InputError(
                f"{self.path}: auth_mode is {self.config['auth_mode']!r}, which lets anyone who "
                "can reach the cluster run code on it; use token"
            )
        try:
            validate_config(prepare_config(copy.deepcopy(self.config)))
        except jsonschema.ValidationError as error:
            place = ".".join(map(str, error.absolute_path)) or "the top level"
            raise InputError(
                f"{self.path}: at {place}, {error.message}; see Ray's cluster YAML reference"
            ) from None
        except (
            KeyError,
            ValueError,
            NotImplementedError,
            ImportError,
            click.ClickException,
        ) as error:
            raise InputError(
                f"{self.path} is not a usable Ray cluster file ({error!r}); start from the "
                "project's cluster.yaml"
            ) from None
