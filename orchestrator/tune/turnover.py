"""Which nodes are about to come or go. Ray has no public call for either."""

import json
import math

import ray
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray._private.state import state
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.experimental.internal_kv import _internal_kv_get


def nodes_leaving() -> dict[str, float]:
    """The time at which each goes, if it has been given notice, as a pod is by SIGTERM."""
    return {node: when / 1000 or math.inf for node, when in state.get_draining_nodes().items()}


def nodes_booting() -> int:
    """Read from where ``ray status`` reads it."""
    if is_autoscaler_v2():
        try:
            status = get_cluster_status(ray.get_runtime_context().gcs_address)
        except ray.exceptions.RpcError:  # a busy head is no reason to end a sweep
            return 0
        return len(status.pending_nodes) + sum(each.count for each in status.pending_launches)
    stored = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")
    report = stored.get("autoscaler_report") or {}
    return len(report.get("pending_nodes", ())) + sum(report.get("pending_launches", {}).values())
