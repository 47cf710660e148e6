"""Hydra names a run's folder for the second in which it starts, which trials can share."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any


def adapt(module: Any, execute: Callable[[], None]) -> None:
    execute()
    load = module.ConfigLoaderImpl.load_configuration

    @functools.wraps(load)
    def load_configuration(*arguments: Any, **keywords: Any) -> Any:
        config = load(*arguments, **keywords)
        pattern = module.OmegaConf.to_container(config.hydra.run)["dir"]
        if "${now:" in str(pattern):
            with module.flag_override(config.hydra, "readonly", False):
                config.hydra.run.dir = (
                    f"{pattern.rstrip('/')}-trial-{os.environ['GROVETUNE_TRIAL']}"
                )
        return config

    module.ConfigLoaderImpl.load_configuration = load_configuration
