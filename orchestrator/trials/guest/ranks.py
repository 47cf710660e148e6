"""In a trial of several processes, only the first rank's output counts.

The others mark each of their lines, and write it at one stroke, so that it can be taken out even
from the middle of one of the first rank's.
"""

from __future__ import annotations

import functools
import io
import os
import sys

from .signal_records import watch_process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MARK = b"\x1e"
LONGEST_WRITE = 4000  # bytes; a pipe does not split one of up to 4,096


def mark_output_of(rank: int) -> None:
    if rank > 0 and not isinstance(getattr(sys.__stdout__, "buffer", None), _Marked):
        for descriptor, name in enumerate(("stdout", "stderr"), 1):
            marked: Any = _Marked(descriptor, rank)
            stream = io.TextIOWrapper(marked, "utf-8", "backslashreplace", write_through=True)
            if getattr(sys, name) is getattr(sys, f"__{name}__"):
                setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)


def adapt(module: Any, execute: Callable[[], None]) -> None:
    """Processes that torch spawns have no rank in their environment."""
    execute()
    join = module.init_process_group

    @functools.wraps(join)
    def init_process_group(*arguments: Any, **keywords: Any) -> Any:
        joined = join(*arguments, **keywords)
        mark_output_of(module.get_rank())
        watch_process()
        return joined

    module.init_process_group = init_process_group


class _Marked(io.RawIOBase):
    def __init__(self, descriptor: int, rank: int) -> None:
        self._descriptor, self._start, self._line = descriptor, MARK + b"[rank %d] " % rank, b""
        self.name = descriptor

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        *lines, self._line = (self._line + bytes(data)).split(b"\n")
        if len(self._line) > LONGEST_WRITE:
            lines, self._line = [*lines, self._line], b""
        for line in lines:
            for at in range(0, len(line) or 1, LONGEST_WRITE):
                os.write(self._descriptor, self._start + line[at : at + LONGEST_WRITE] + b"\n")
        return len(data)
