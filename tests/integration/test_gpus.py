"""Sharing out GPUs, which Ray is told to pretend that it has."""

import pytest
from helpers import write_sweep

from grovetune import Results
from grovetune.cluster.local import private_ray


@pytest.fixture(scope="module", autouse=True)
def two_gpus(fork_server, stop_shared_ray):
    stop_shared_ray()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2, "CPU": 4}')
        with private_ray():
            yield


@pytest.mark.parametrize(
    ("keys", "seen", "words"),
    [
        ({}, ["0", "1"], "a GPU of its own"),
        ({"concurrency": 4}, ["0", "0", "1", "1"], "1/2 of a GPU"),
        ({"resources": {"gpu": 0}}, ["", "", ""], "Sweep finished"),
    ],
)
def test_trials_do_not_all_take_the_first_gpu(run_here, tmp_path, keys, seen, words):
    script = f"""
        import glob
        open(f'saw {{os.getpid()}}', 'w').write(os.environ['CUDA_VISIBLE_DEVICES'])
        while len(glob.glob('saw *')) < {len(seen)}:
            time.sleep(0.05)
        print('loss=1')
    """
    output = run_here(write_sweep(tmp_path, script, run_cap=len(seen), **keys), tmp_path / "out")
    assert sorted(path.read_text() for path in tmp_path.glob("saw *")) == seen and words in output


def test_a_trial_that_runs_out_of_memory_on_a_shared_gpu_is_retried_alone(run_here, tmp_path):
    script = """
        import glob
        if args['x'] == 1 and not os.path.exists('failed once'):
            open('failed once', 'w')
            raise RuntimeError('CUDA out of memory. Tried to allocate 2 GiB')
        if args['x'] == 2:
            raise RuntimeError('CUDA out of memory. Tried to allocate 900 GiB')
        gpu = os.environ['CUDA_VISIBLE_DEVICES']
        open(claim := f'using {gpu} {os.getpid()}', 'w')
        time.sleep(0.5)
        print('loss =', len(glob.glob(f'using {gpu} *')))
        os.remove(claim)
    """
    keys = {"method": "grid", "parameters": {"x": {"min": 1, "max": 8}}, "concurrency": 4}
    run_here(write_sweep(tmp_path, script, **keys), tmp_path / "out")
    trials = {trial.config["x"]: trial for trial in Results.open(tmp_path / "out").trials}
    assert (trials[1].value, trials[1].attempts) == (1, 2)
    assert (trials[2].status, trials[2].attempts) == ("failed", 2) and "900 GiB" in trials[2].error
    assert [trials[x].status for x in range(3, 9)] == ["completed"] * 6
