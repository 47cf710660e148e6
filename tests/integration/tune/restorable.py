"""A user's Tune script, which test_restore.py runs, kills and runs again."""

import os
import sys
import time

from grovetune.cluster.local import keep_ray_private, private_ray


def sweep(folder, variant):
    from ray import tune

    from grovetune import GroveSearch

    def trial(config):
        if variant == "errors" and not os.path.exists(f"{folder}/mended") and config["a/b"] > 0.6:
            raise RuntimeError
        if variant == "stopping":
            for step in range(1, 10):
                tune.report({"loss": config["a/b"] + 1 / step})
            return None
        time.sleep(0.05)
        with open(f"{folder}/evaluations", "a") as file:
            print(config["a/b"], config["net"]["x"], file=file)
        return {"loss": (config["a/b"] - 0.3) ** 2 + (config["net"]["x"] - 0.6) ** 2}

    space = {"a/b": tune.uniform(0, 1), "net": {"x": tune.uniform(0, 1)}}
    if variant == "journal":
        space |= {"f": tune.choice([min, max]), "twice": tune.sample_from(lambda c: 2 * c["a/b"])}
    if tune.Tuner.can_restore(f"{folder}/tune"):
        given = None if variant == "plain" else space
        return tune.Tuner.restore(
            f"{folder}/tune", trial, param_space=given, restart_errored=True
        ).fit()
    searcher = GroveSearch(seed=0, actors=0, journal=None if variant == "plain" else folder)
    errors = variant == "errors"
    return tune.Tuner(
        trial,
        param_space=space,
        tune_config=tune.TuneConfig(
            search_alg=searcher, metric="loss", mode="min", num_samples=6 if errors else 40,
            max_concurrent_trials=1 if errors else 2, reuse_actors=True,
            scheduler=searcher.scheduler if variant == "stopping" else None,
        ),
        run_config=tune.RunConfig(name="tune", storage_path=str(folder), verbose=0),
    ).fit()  # fmt: skip


if __name__ == "__main__":
    keep_ray_private()
    with private_ray(cpus=2):
        sweep(*sys.argv[1:])
