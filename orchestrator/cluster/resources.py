"""What each of a sweep's trials is given, once the cluster is known."""

import logging
import math

from grovetune.sweepfile.definition import Sweep

log = logging.getLogger("grovetune")

UNITS = 10_000  # into which Ray divides a resource
TOKEN_CPU = 0.001


def cluster_cores() -> int:
    import ray

    return max(int(ray.cluster_resources().get("CPU", 0)), 1)


def trial_resources(sweep: Sweep, shares_cores: bool) -> dict[str, float]:
    """Left to themselves, trials would all take the first GPU. So each gets its own, or a share."""
    import ray

    # Then concurrency alone limits them, and it can be raised while they run.
    needs, file = sweep.needs | ({"CPU": TOKEN_CPU} if shares_cores else {}), sweep.file
    supplies = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    fitting = (each for each in supplies if all(each.get(k, 0) >= v for k, v in needs.items()))
    gpus = sum(each.get("GPU", 0) for each in fitting)
    if "gpu" in file.resources.model_fields_set or not gpus:
        return needs
    sharing = math.ceil((file.concurrency or 1) / gpus)
    log.warning(
        "note: each trial gets %s, of the %g that there are; resources: {gpu: N} changes that, and "
        "0 hides them",
        "a GPU of its own" if sharing == 1 else f"1/{sharing} of a GPU",
        gpus,
    )
    return {**needs, "GPU": max(UNITS // sharing, 1) / UNITS}
