"""The ``grovetune`` command. Each subcommand imports only what it needs, to answer quickly."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from grovetune.errors import CODE_CHANGE_POLICIES, INTERRUPTED, GrovetuneError, InputError

Options = argparse.Namespace


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    atexit.register(gc.freeze)  # or Python spends up to a second collecting Ray's modules
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logging.getLogger("grovetune").addHandler(logging.StreamHandler())
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and "folder" in options:
        from grovetune.cluster.in_job import lasting

        given = options.folder.expanduser()
        options.folder = given if given.exists() else lasting(given)
    try:
        return options.run(options) or 0
    except GrovetuneError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 0


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="grovetune", description="Tune hyperparameters, from a laptop to a Ray cluster."
    )
    commands = whole.add_subparsers(required=True, metavar="COMMAND")
    _describe_run(commands.add_parser("run", help="run a sweep file, or continue its sweep"))

    def command(
        name: str, run: Callable[[Options], int | None], summary: str, **flags: str
    ) -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=summary, description=summary)
        also = ", or a cluster file" if name == "down" else ""
        one.add_argument("folder", type=Path, metavar="DIR", help=f"the sweep's --out folder{also}")
        for flag, words in flags.items():
            one.add_argument(f"--{flag.replace('_', '-')}", action="store_true", help=words)
        one.set_defaults(run=run, name=name)
        return one

    command("status", _status, "show how a sweep is going", json="print JSON")
    top = command("top", _top, "list the best trials, and the running ones", json="print JSON")
    top.add_argument("-n", type=_count(1, 10**9), default=10, help="how many of the best (10)")
    logs = command("logs", _logs, "print a trial's output")
    logs.add_argument("-f", "--follow", action="store_true", help="go on until the trial ends")
    command(
        "best", _best, "print the best config", json="print JSON",
        args="print the command line that runs it again",
        fewest_changes="the trial nearest to the defaults, among those that are nearly the best",
    )  # fmt: skip
    command("export", _export, "print every trial as CSV")
    report = command("report", _report, "write an HTML report that opens offline")
    report.add_argument("--out", type=Path, metavar="FILE.html", help="default: DIR/report.html")
    watch = command("watch", _watch, "serve the report on this machine, and keep it up to date")
    watch.add_argument("--port", type=_count(0, 65535), default=0, help="default: any free one")

    confirm = command(
        "confirm", _confirm, "rerun the best configs under fresh seeds, and name the winner",
        detach="only queue the reruns",
    )  # fmt: skip
    confirm.add_argument("--top", type=_count(1, 100), default=3, help="how many configs (3)")
    confirm.add_argument("--repeats", type=_count(2, 100), default=5, help="seeds for each (5)")
    _add_code_change_option(confirm, ("keep", "snapshot"))
    add = command("add", _add, "run a config of your own next")
    add.add_argument("settings", nargs="+", metavar="NAME=VALUE")
    kill = command("kill", _kill_or_retry, "end a running trial")
    retry = command("retry", _kill_or_retry, "run a failed or killed trial again")
    for each in (logs, kill, retry):
        each.add_argument("id", type=_count(0, 2**63 - 1), metavar="ID", help="the trial's")
    reload = command("reload", _reload, "apply an edited space, run_cap or concurrency")
    for each in (confirm, reload):
        each.add_argument("--sweep", type=Path, metavar="SWEEP.yaml", help="if it has moved")
    command("stop", _stop, "stop a sweep", drain="let the running trials finish first")

    command("attach", _remote, "follow a remote sweep, and fetch its results")
    command("fetch", _remote, "copy a remote sweep's results to its folder")
    command(
        "down", _down, "fetch the results, then take the cluster down",
        force="even if that ends or destroys work that cannot be fetched",
    )  # fmt: skip
    return whole


def _describe_run(run: argparse.ArgumentParser) -> None:
    run.add_argument("sweep", type=Path, metavar="SWEEP.yaml")
    run.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="where results go; the same folder again continues the sweep",
    )
    where = run.add_mutually_exclusive_group()
    where.add_argument(
        "--address",
        metavar="RAY_ADDRESS",
        help="a running cluster: auto, HOST:6379 or http://HOST:8265",
    )
    where.add_argument(
        "--cluster",
        type=Path,
        metavar="cluster.yaml",
        help="a cluster to bring up, if it is not up",
    )
    run.add_argument(
        "--wait",
        type=float,
        metavar="SECONDS",
        help="how long to wait for nodes that are not yet booting (900 with --cluster, else 15)",
    )
    run.add_argument("--detach", action="store_true", help="return once a remote sweep has started")
    _add_code_change_option(run, CODE_CHANGE_POLICIES)
    run.set_defaults(run=_run)


def _add_code_change_option(command: argparse.ArgumentParser, policies: Sequence[str]) -> None:
    meanings = {
        "keep": "keep the results",
        "related": "use them only to guide the search",
        "snapshot": "run the stored code",
    }
    command.add_argument(
        "--on-code-change",
        choices=policies,
        help="if the code or data_version has changed: "
        + ", or ".join(meanings[p] for p in policies),
    )


def _count(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.isascii() and text.isdigit() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is no whole number from {least} to {most}")
        return int(text)

    return read


def _run(options: Options) -> int:
    from dataclasses import replace

    from grovetune.cluster.in_job import lasting_for
    from grovetune.cluster.places import is_remote, new_folder, run_at
    from grovetune.sweepfile.definition import Sweep

    sweep = replace(Sweep.load(options.sweep), on_code_change=options.on_code_change)
    if not (is_remote("--address", options.address) or options.cluster) and options.detach:
        raise InputError(
            "--detach needs --cluster, or an http:// --address; use nohup for a local sweep"
        )
    for notice in sweep.notices:
        print(f"note: {notice}", file=sys.stderr)
    out = lasting_for(sweep, options.out) if options.out else new_folder(sweep.name)
    return run_at(sweep, out, options.address, options.cluster, options.wait, options.detach)


def _status(options: Options) -> None:
    from grovetune.analysis.importance import Analysis
    from grovetune.study.study import Study
    from grovetune.views import advice, status
    from grovetune.views.words import as_json

    study = Study.open(options.folder)
    facts = status.facts(study) | {"advice": advice.facts(Analysis(study))}
    print(as_json(facts) if options.json else status.text(facts))


def _top(options: Options) -> int | None:
    from grovetune.cluster.steering import relayed

    words = ["top", f"-n{options.n}", *["--json"] * options.json]
    if (code := relayed(options.folder, words)) is None:
        from grovetune.analysis.standings import open_for_leaders
        from grovetune.views import top
        from grovetune.views.words import as_json

        facts = top.facts(open_for_leaders(options.folder, options.n), options.n)
        print(as_json(facts) if options.json else top.text(facts))
    return code


def _logs(options: Options) -> int | None:
    from grovetune.cluster.steering import relayed
    from grovetune.trials.log_reading import show_log

    if (
        code := relayed(options.folder, ["logs", str(options.id), *["-f"] * options.follow])
    ) is None:
        show_log(options.folder, options.id, options.follow)
    return code


def _best(options: Options) -> None:
    from grovetune.analysis.importance import Analysis
    from grovetune.study.study import Study
    from grovetune.views import advice, answer
    from grovetune.views.words import as_json

    study = Study.open(options.folder)
    if options.fewest_changes and study.runs[-1].defaults is None:
        raise InputError("--fewest-changes counts changes from defaults, and this sweep has none")
    if (options.fewest_changes or options.args) and len(study.goal.metrics) > 1:
        flag = "--args" if options.args else "--fewest-changes"
        raise InputError(f"{flag} needs a single objective; leave it out")
    if options.args and options.json:
        raise InputError("--args and --json are both given; keep one")
    facts = answer.facts(study, options.fewest_changes)
    if not options.args:
        facts["advice"] = advice.facts(Analysis(study))
        print(as_json(facts) if options.json else answer.text(facts))
    if study.leader is None:
        raise GrovetuneError(f"{options.folder} has no best trial yet")
    if options.args:
        from grovetune.views.rerun import rerun_command

        print(rerun_command(study, study.by_id[facts["id"]]))


def _export(options: Options) -> None:
    from grovetune.study.study import Study
    from grovetune.views.table import write_csv

    write_csv(Study.open(options.folder), sys.stdout)


def _report(options: Options) -> None:
    from grovetune.results import Results

    results = Results.open(options.folder)
    assert results.path
    page = options.out or results.path.with_name("report.html")
    results.write_report(page)
    print(page)


def _watch(options: Options) -> None:
    from grovetune.cluster.watching import Watcher
    from grovetune.page.server import serve
    from grovetune.study.journal_file import journal_path

    journal = journal_path(options.folder)
    serve(journal, options.port, Watcher(journal.parent))


def _confirm(options: Options) -> int:
    from grovetune.cluster.confirming import confirm

    return confirm(
        options.folder,
        options.top,
        options.repeats,
        options.sweep,
        options.detach,
        options.on_code_change,
    )


def _add(options: Options) -> int | None:
    return _steer(options, ["add", "--", *options.settings], "add", settings=options.settings)


def _kill_or_retry(options: Options) -> int | None:
    return _steer(options, [options.name, str(options.id)], options.name, id=options.id)


def _reload(options: Options) -> int | None:
    return _steer(
        options, ["reload"], "reload", file=options.sweep and str(options.sweep.absolute())
    )


def _stop(options: Options) -> int | None:
    from grovetune.cluster import steering

    if options.drain:
        return _steer(options, ["stop", "--drain"], "drain")
    if steering.is_remote(options.folder):
        return _remote(options)
    steering.request(options.folder, "stop")
    return None


def _steer(options: Options, words: list[str], action: str, **details: object) -> int | None:
    from grovetune.cluster import steering

    if (code := steering.relayed(options.folder, words, getattr(options, "sweep", None))) is None:
        steering.request(options.folder, action, **details)
    return code


def _down(options: Options) -> None:
    from grovetune.cluster.teardown import down

    down(options.folder, options.force)


def _remote(options: Options) -> int:
    from grovetune.cluster import commands

    return getattr(commands, options.name)(options.folder)
