"""What a failed trial's output says: its error, and whether the environment caused it."""

import errno
import os
import re
import tempfile
from pathlib import Path

MAX_LINES_AFTER_TRACEBACK = 20  # more, and the traceback is not what ended the trial
PROBE_BYTES = 256 << 10

_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ESTALE, errno.ENOTCONN)
_DISK_ERROR = re.compile(
    "|".join(re.escape(os.strerror(number)) for number in _DISK_ERRNOS if number != errno.ENOTCONN)
    # torch.save and NumPy report a failed write without its errno.
    + r"|PytorchStreamWriter failed writing|inline_container\.cc.*unexpected pos"
    + r"|\d+ requested and \d+ written|Not enough free space to write|database or disk is full"
)
_GPU_OUT_OF_MEMORY = re.compile(
    r"(CUDA|HIP)( error:)? out of memory|OutOfMemoryError.*(CUDA|GPU)|CUDA_ERROR_OUT_OF_MEMORY"
    r"|CU(BLAS|DNN)_STATUS_ALLOC_FAILED|cudaErrorMemoryAllocation|OOM when allocating"
    r"|RESOURCE_EXHAUSTED: Out of memory"
)
_RANK_PREFIX = re.compile(r"^(\x1e?\[rank ?\d+\]:? ?)+")
_LAUNCHER_ERROR = re.compile(r"ChildFailedError")  # which follows the rank's own traceback


def find_error_line(output: str) -> str:
    """Return the exception that ended the trial, or else the last line of ``output``."""
    lines = [line for each in output.splitlines() if (line := _RANK_PREFIX.sub("", each)).strip()]
    exceptions, in_traceback = [], False
    for index, line in enumerate(lines):
        if line.startswith("Traceback (most recent call last)"):
            in_traceback = True
        elif in_traceback and not line.startswith(" "):
            exceptions.append(index)
            in_traceback = False
    if own := [index for index in exceptions if not _LAUNCHER_ERROR.search(lines[index])]:
        is_launched = own[-1] != exceptions[-1]
        if is_launched or len(lines) - own[-1] <= MAX_LINES_AFTER_TRACEBACK:
            message_follows = lines[own[-1]].rstrip().endswith(":")
            return " ".join(line.strip() for line in lines[own[-1] :][: 1 + message_follows])
    return lines[-1].strip() if lines else ""


def is_gpu_out_of_memory(output: str) -> bool:
    return bool(_GPU_OUT_OF_MEMORY.search(find_error_line(output)))


def mentions_disk_error(text: str) -> bool:
    return bool(_DISK_ERROR.search(text))


def is_disk_error(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_ERRNOS


def find_disk_fault(output: str, directory: Path) -> str | None:
    """Return the disk error that a trial failed with, or that a write to ``directory`` gives."""
    if mentions_disk_error(error_line := find_error_line(output)):
        return error_line
    try:
        with tempfile.TemporaryFile(dir=directory, buffering=0) as probe:
            probe.write(bytes(PROBE_BYTES))
            probe.write(b"\0")  # a short write raises no error until the next one
    except OSError as error:
        return str(error)
    return None
