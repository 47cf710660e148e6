"""Scripts as people have them: in an environment of their own, or written for W&B."""

import ast
import sys
import venv

import pytest
from helpers import ROOT, attempt_in, write_sweep

from grovetune import Results
from grovetune.trials.launch import Launch
from grovetune.trials.runner import Runner


@pytest.fixture(autouse=True)
def logged_out(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("WANDB_API_KEY", "WANDB_MODE", "NETRC"):
        monkeypatch.delenv(name, raising=False)


def trials(folder, source, configs, metrics=("loss",), **settings):
    """The reports and the ending of each config, on one worker."""
    (folder / "job.py").write_text(source)
    entry = {} if "function" in settings else {"command": ["${interpreter}", "job.py"]}
    launch = Launch(list(metrics), folder=str(folder), **entry | settings)
    runner, found = Runner(launch), []
    try:
        for number, config in enumerate(configs):
            attempt, messages = attempt_in(launch.folder, runner, launch, number, config), []
            while not (messages and messages[-1].ending):
                messages.append(attempt.listen())
            assert messages[-1].ending.cause == "finished", b"".join(m.log for m in messages)
            found.append([report for message in messages for report in message.reports])
    finally:
        runner.close()
    return found


@pytest.mark.parametrize(
    "entry", [{"function": "job:run"}, {"command": ["sh", "-c", "python job.py $0", "${args}"]}]
)
def test_trials_run_in_an_environment_that_has_nothing_of_ours(entry, tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    # Not in site-packages, where the one in Debian's standard library would hide it.
    (site := tmp_path / "site").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))
    (site / "sitecustomize.py").write_text("import builtins; builtins.own = 7")
    source = """
import importlib.util, sys, grovetune
def run(config):
    assert not importlib.util.find_spec("numpy")
    grovetune.report(loss=config["x"] + own, prefix=sys.prefix)
if __name__ == "__main__":
    run({"x": int(sys.argv[1][4:])})"""
    found = trials(tmp_path, source, [{"x": 1}, {"x": 2}], python="env", **entry)
    assert found == [[{"loss": loss, "prefix": str(tmp_path / "env")}] for loss in (8, 9)]


def test_what_runs_inside_a_trial_needs_only_an_old_standard_library():
    for path in (ROOT / "orchestrator/trials/guest").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            assert {name.split(".")[0] for name in names} <= sys.stdlib_module_names


WANDB = """
import wandb
def run():
    wandb.login()
    wandb.init(project="p", config={"lr": 1.0, "epochs": 2}, mode=MODE)
    config = wandb.config
    for epoch in range(config.epochs):
        wandb.log({"epoch": epoch, "batch_loss": 9})
        wandb.log({"val": {"loss": config.lr * config.net["depth"] * (1 + epoch)}})
    wandb.summary["val.loss"] = 5
if __name__ == "__main__":
    run()
"""


@pytest.mark.parametrize(
    ("mode", "entry"), [("online", {}), ("disabled", {}), (None, {"function": "job:run"})]
)
def test_a_wandb_script_is_tuned_with_no_account(mode, entry, tmp_path):
    configs = [{"lr": lr, "net": {"depth": 2}} for lr in (1e-5, 2e-5)][: 1 + bool(entry)]
    source, metrics = WANDB.replace("MODE", repr(mode)), ["val.loss", "val.loss.min"]
    found = trials(tmp_path, source, configs, metrics, counter="epoch", **entry)
    for config, reports in zip(configs, found, strict=True):
        least = 2 * config["lr"]
        assert [(r["epoch"], r["val.loss"], r["val.loss.min"]) for r in reports] == [
            (0, least, least), (1, 2 * least, least), (1, 5, least),
        ]  # fmt: skip


@pytest.mark.parametrize("entry", [{}, {"function": "job:run"}])
def test_an_agents_function_whose_epoch_follows_its_loss_in_one_step(entry, tmp_path):
    source = """
import wandb
def run():
    wandb.init(mode="disabled")
    for epoch in (1, 2):
        wandb.log({"loss": wandb.config.x / epoch}, step=epoch)
        wandb.log({"epoch": epoch}, step=epoch)
wandb.agent(wandb.sweep({"method": "grid"}), function=run, count=9)"""
    assert trials(tmp_path, source, [{"x": 4}], counter="epoch", **entry) == [
        [{"loss": 4, "epoch": 1}, {"loss": 2, "epoch": 2}]
    ]


@pytest.mark.parametrize("logged_in", [False, True])
def test_only_a_user_with_no_account_is_taken_offline(logged_in, tmp_path):
    """No server can be reached, so a stand-in for the library shows what it is asked for."""
    (tmp_path / ".netrc").write_text("machine api.wandb.ai login user password k" * logged_in)
    (tmp_path / "wandb.py").write_text(
        "import types\nsdk = login = run = None\nclass Summary:\n    update = len\n"
        "def init(mode=None, name=None):\n    print('loss=%d' % (mode is None))\n"
        "    return types.SimpleNamespace(log=print, summary=Summary())"
    )
    found = trials(
        tmp_path,
        "import wandb; wandb.init()",
        [{}],
        command=["${interpreter}", "job.py", "${args}"],
    )
    assert found == [[{"loss": logged_in}]]


@pytest.mark.usefixtures("ray_running")
def test_a_sweep_stops_if_no_parameter_can_have_reached_the_program(run_here, tmp_path):
    script, out = "print('loss=1'); time.sleep(600)", tmp_path / "out"
    sweep = write_sweep(tmp_path, script, command=["${interpreter}", "${program}"], concurrency=1)
    assert "Add ${args} to command" in run_here(sweep, out, code=2)
    assert Results.open(out).best is None
    script = "print(f'loss={args[\"x\"]:.1f}'); import grovetune; grovetune.report(loss=args['x'])"
    run_here(write_sweep(tmp_path, script, run_cap=4, concurrency=1), out)
    assert [t.curve for t in Results.open(out).trials] == [
        [(1, t.config["x"])] for t in Results.open(out).trials
    ]
