"""Adapting a library if a trial imports it, and at no cost if it does not."""

from __future__ import annotations

import importlib
import sys

TYPE_CHECKING = False  # every Python that a trial starts loads this file, and typing is slow
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

ADAPTERS = {
    "wandb": "wandb_relay",
    "transformers.trainer": "trainer_relay",
    "hydra._internal.config_loader_impl": "hydra_folders",
    "torch.distributed.distributed_c10d": "ranks",
}


def adapt_libraries() -> None:
    for library, adapter in ADAPTERS.items():
        on_import(library, _by_module(adapter))


def on_import(name: str, adapt: Callable[[ModuleType, Callable[[], None]], None]) -> None:
    """``adapt`` is given the empty module, and a function that runs the module's own code."""
    sys.meta_path.insert(0, _Finder(name, adapt))


def _by_module(adapter: str) -> Callable[..., None]:
    return lambda *given: importlib.import_module(f"{__package__}.{adapter}").adapt(*given)


class _Finder:
    def __init__(self, name: str, adapt: Callable[..., None]) -> None:
        self._name, self._adapt = name, adapt

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != self._name:
            return None
        later: Any = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.origin:  # else it is a mere folder of that name, such as W&B leaves
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: self._adapt(module, lambda: execute(module))
        return spec
