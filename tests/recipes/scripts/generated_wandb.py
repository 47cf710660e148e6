"""A W&B script that makes the calls in its config. Its record is read from the offline run."""

import json
import signal
import struct
from pathlib import Path

import wandb
from wandb.proto import wandb_internal_pb2

BLOCK_SIZE, HEADER_SIZE = 32768, 7
FULL_RECORD, LAST_FRAGMENT = 1, 4


def read_records(path):
    """The file has LevelDB's log format, after a header of its own."""
    data, offset, record = Path(path).read_bytes(), HEADER_SIZE, b""
    while offset + HEADER_SIZE <= len(data):
        if -offset % BLOCK_SIZE < HEADER_SIZE:
            offset += -offset % BLOCK_SIZE
        _, size, kind = struct.unpack_from("<IHB", data, offset)
        offset += HEADER_SIZE + size
        record += data[offset - size : offset]
        if kind in (FULL_RECORD, LAST_FRAGMENT):
            yield wandb_internal_pb2.Record.FromString(record)
            record = b""


def read_history(run):
    rows = (record.history.item for record in read_records(run.settings.sync_file))
    return [
        {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in row}
        for row in rows
        if row
    ]


def run(config):
    """Each element of ``epochs`` is a list of calls, after which a checkpoint may be saved."""
    if "run_count" in config:
        runs = [wandb.init(reinit="finish_previous") for _ in range(config["run_count"])]
        return [run.name for run in runs]
    checkpoint, run = Path("checkpoint"), wandb.init()
    if "summary" in config:
        run.define_metric("loss", summary=config["summary"])
    start = int(checkpoint.read_text()) if checkpoint.exists() else 0
    for epoch, calls in enumerate(config["epochs"][start:], start + 1):
        for method, values, keywords in calls:
            if method == "log":
                wandb.log(values, **keywords)
            else:
                run.summary.update(values)
        if epoch == config.get("sigterm_epoch"):
            previous = signal.signal(signal.SIGTERM, lambda *_: None)
            signal.raise_signal(signal.SIGTERM)
            signal.signal(signal.SIGTERM, previous)
            return None
        if epoch % 2 == 0:
            checkpoint.write_text(str(epoch))
    run.log({}, commit=True)  # the summary lacks a step that is still open
    summary = json.loads(json.dumps(dict(run.summary), default=dict))
    run.finish()
    return {"summary": summary, "history": read_history(run)}
