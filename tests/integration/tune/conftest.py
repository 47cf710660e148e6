import pytest
from ray import tune

SPACE = {"x": tune.uniform(0, 1), "net": {"layers": tune.randint(1, 9), "act": "relu"}}


@pytest.fixture
def fit(tmp_path):
    def fit(trainable, searcher, space=SPACE, samples=20, run=None, **more):
        settings = {
            "metric": "loss",
            "mode": "min",
            "max_concurrent_trials": 2,
            "reuse_actors": True,
        }
        settings |= more
        return tune.Tuner(
            trainable, param_space=space,
            tune_config=tune.TuneConfig(search_alg=searcher, num_samples=samples, **settings),
            run_config=tune.RunConfig(storage_path=str(tmp_path / "tune"), verbose=0, **run or {}),
        ).fit()  # fmt: skip

    return fit
