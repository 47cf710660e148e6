"""Naming a failed trial's error, and telling the environment's faults from the config's."""

import pytest

from grovetune.trials.failures import find_disk_fault, find_error_line, is_gpu_out_of_memory

TRACEBACK = 'Traceback (most recent call last):\n  File "t.py", line 1\n    train()\n'
RANK_ERROR = f"{TRACEBACK}KeyError: 1"
CUDA_ASSERT = "RuntimeError: CUDA error: device-side assert triggered"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (f"{TRACEBACK}{CUDA_ASSERT}\nCompile with `TORCH_USE_CUDA_DSA`.\n", CUDA_ASSERT),
        (f"{TRACEBACK}KeyError: 1\n\nDuring handling:\n\n{TRACEBACK}OSError: 2\n", "OSError: 2"),
        (f"{TRACEBACK}ValueError: 1\nwandb: Find logs at: here\n", "ValueError: 1"),
        (f"{TRACEBACK}ValueError:\nAll fits failed.\n", "ValueError: All fits failed."),
        (f"{TRACEBACK}KeyError: 1\n" + "epoch\n" * 30 + "out of memory\n", "out of memory"),
        (
            "".join(f"[rank 1] [rank1]: {line}\n" for line in RANK_ERROR.splitlines())
            + f"{TRACEBACK}torch.distributed.elastic.ChildFailedError:\n" + "=====\n" * 30,
            "KeyError: 1",
        ),
        ("", ""),
    ],
)  # fmt: skip
def test_the_error_is_the_exception_that_ended_the_trial(output, expected):
    assert find_error_line(output) == expected


@pytest.mark.parametrize(
    ("error", "is_disk_fault"),
    [
        ("OSError: [Errno 28] No space left on device", True),
        ("OSError: [Errno 122] Disk quota exceeded: 'last.pt'", True),
        ("OSError: [Errno 116] Stale file handle", True),
        ("RuntimeError: [enforce fail at inline_container.cc:672] . unexpected pos 64 vs 0", True),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data'", False),
    ],
)
def test_a_disk_fault_is_known_by_its_error(error, is_disk_fault, tmp_path):
    assert find_disk_fault(TRACEBACK + error, tmp_path) == (error if is_disk_fault else None)


def test_a_disk_fault_is_found_by_a_write_whatever_the_error(tmp_path):
    assert "No such file" in find_disk_fault("saving failed", tmp_path / "unmounted")


def test_only_a_gpus_memory_counts_as_shared():
    assert is_gpu_out_of_memory(f"{TRACEBACK}torch.OutOfMemoryError: CUDA out of memory. Tried")
    assert not is_gpu_out_of_memory(f"{TRACEBACK}MemoryError: Unable to allocate 9 TiB")
