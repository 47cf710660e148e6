"""status, best, export and the page, which is opened in headless browsers."""

import contextlib
import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import requests
import yaml
from browsing import CLASHES, DRIVERS, launched, visit
from helpers import bowl, box, cli, finish, run, start, state_of, wait_until
from ray import tune
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from grovetune import Choice, Float, Optimizer, Results
from grovetune.study.follower import Follower

MARKUP = "</script><img src=x onerror=document.title='run'><a href='x'>&amp;"


@pytest.fixture(scope="module")
def rich_sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rich")
    space = {
        **box(3),
        MARKUP: tune.choice([MARKUP, "=1+1", "\t@x", "a\nb"]),
        "=id": tune.randint(-9, 9),
    }
    defaults = {**dict.fromkeys(box(3), 0.9), MARKUP: "=1+1", "=id": 0}
    options = {"leaf_size": 30, "initial": 12}
    optimizer = Optimizer(
        space,
        metric=MARKUP + "loss",
        defaults=defaults,
        journal=folder,
        strategy="treebo",
        options=options,
        seed=0,
    )
    for number in range(120):
        trial = optimizer.ask()
        loss = (
            9 * (trial.config["x0"] - 0.3) ** 2
            + trial.config["x1"]
            - (trial.config[MARKUP] == MARKUP)
        )
        for step in (1, 2, 3):
            optimizer.report(trial, loss + 3 - step)
        error = f"-{MARKUP} at {number}" if number % 17 == 5 else None
        optimizer.tell(trial, loss, error=error, node=f"node {number % 2}", seconds=0.01)
    optimizer.ask()
    optimizer.close()
    (folder / "logs").mkdir()
    (folder / "logs/5.log").write_text(f"start\n98%\r99%\n\x1b[1m{MARKUP}\n")
    return folder


def test_exported_text_cannot_become_a_formula(rich_sweep):
    output = subprocess.check_output(
        [sys.executable, "-m", "grovetune", "export", rich_sweep], text=True
    )
    header, *rows = csv.reader(output.splitlines(keepends=True))
    assert len(rows) == 121 and {row[1] for row in rows} == {"completed", "failed", "running"}
    risky = {
        cell
        for row in (header, *rows)
        for cell in row
        if cell.lstrip().startswith(("=", "+", "-", "@"))
    }
    assert risky and all(float(cell) < 0 for cell in risky)
    assert "'=1+1" in rows[0] and "'=id" in header


@pytest.mark.parametrize("command", ["status", "best", "export"])
def test_views_need_neither_ray_nor_torch(rich_sweep, command):
    code = (
        "import sys; sys.modules.update(ray=None, torch=None); from grovetune.cli import main; "
        "sys.exit(main())"
    )
    assert subprocess.check_output([sys.executable, "-c", code, command, rich_sweep])


def test_best_is_a_config_with_its_story_in_comments(rich_sweep):
    text, facts = cli("best", rich_sweep), json.loads(cli("best", rich_sweep, "--json"))
    assert yaml.safe_load(text) == facts["config"] == Results.open(rich_sweep).best.config
    assert "each further change" in text and "the defaults" in text


def test_figures_for_notebooks_are_valid_and_find_what_matters(rich_sweep):
    figures = Results.open(rich_sweep).figures()
    assert len(figures) == 9
    ranking = [label.strip() for label in figures["importance"].layout.yaxis.ticktext[::-1]]
    assert ranking.index("x0") < ranking.index("x2")
    best_so_far = figures["progress"].data[-1].y
    assert (
        best_so_far[-1] == Results.open(rich_sweep).best.value and (np.diff(best_so_far) <= 0).all()
    )


@pytest.fixture(scope="module", params=DRIVERS)
def browser(request):
    if not shutil.which(DRIVERS[request.param]):
        assert request.param == "firefox" or not os.environ.get("CI"), "CI must have chromedriver"
        pytest.skip(f"needs {request.param} and {DRIVERS[request.param]}")
    with launched(request.param) as started:
        yield started


def opened(browser, results, path, width=1400):
    results.write_report(path)
    visit(browser, path.as_uri(), width)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.execute_script(CLASHES) == []
    return text_of(browser, "main")


def text_of(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0]).innerText", selector)


def click(browser, selector, index=0):
    element = browser.find_elements(By.CSS_SELECTOR, selector)[index]
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    ActionChains(browser, duration=0).move_to_element(element).pause(0.2).click().perform()


def listed(browser, query=None):
    """The ids on the table's page."""
    if query is not None:
        script = "filter.value = arguments[0]; filter.dispatchEvent(new Event('input'))"
        browser.execute_script(script, query)
    script = "return [...document.querySelectorAll('#trials td .link')].map((e) => +e.innerText)"
    return browser.execute_script(script)


def dialog(browser):
    wait_until(lambda: browser.execute_script("return document.querySelector('dialog').open"), 20)
    text, title = (text_of(browser, each) for each in ("dialog", "#opened"))
    click(browser, "#close")
    return title, text


def test_the_report_draws_everything_opens_trials_and_keeps_text_as_text(
    browser, rich_sweep, tmp_path
):
    results = Results.open(rich_sweep)
    text = opened(browser, results, tmp_path / "report.html")
    assert len(browser.find_elements(By.CSS_SELECTOR, ".js-plotly-plot")) == 9
    assert all(words in text for words in (MARKUP, "it beats the defaults", "real gain", "node 1"))
    assert len(browser.find_elements(By.CSS_SELECTOR, "[data-table=errors] tbody tr")) == 1
    assert listed(browser) == [t.id for t in sorted(results.completed, key=results.order)[:25]]
    click(browser, "[data-table=errors] .link")
    title, text = dialog(browser)
    assert title == "Trial 5" and results.by_id[5].error in text and f"\n99%\n{MARKUP}" in text
    assert json.dumps(results.by_id[5].config, indent=2) in text and "98%" not in text
    click(browser, "[data-figure=effects] .point")
    assert dialog(browser)[0] == "Trial 0"
    click(browser, "[data-figure=parallel_coordinates] .trace:last-child .js-line")
    assert dialog(browser)[0].startswith("Trial ")
    for row in (0, 1):
        click(browser, "#trials td input", row)
    click(browser, "#compare")
    row = next(line for line in dialog(browser)[1].splitlines() if line.startswith("x0\t"))
    compared = [results.by_id[each].config["x0"] for each in listed(browser)[:2]]
    shown = list(map(float, row.split()[1:]))
    assert shown == pytest.approx(compared, rel=1e-5) and len(set(shown)) == len(set(compared))
    assert browser.title != "run" and not browser.find_elements(By.CSS_SELECTOR, "img, svg a")
    assert browser.complaints == []


def test_the_table_is_exact_and_long_names_fit_a_phone(browser, tmp_path):
    names = [f"model.encoder.attention.dropout_probability_{end}" for end in "ab"]
    space = {name: Float(0.999, 0.9999) for name in names}
    space |= {"n": Choice([2**60, 2**60 + 1, 2**60 + 2]), "norm": Choice([None, "batch"])}
    optimizer = Optimizer(
        space, metric="loss", outcome_constraints=["ms <= 5"], strategy="random", seed=0
    )
    for number in range(20):
        trial = optimizer.ask()
        result = {"loss": 1 + 1e-9 * trial.config[names[0]] - (number < 2), "ms": 9 * (number == 0)}
        optimizer.tell(trial, result, stopped=number == 1)
    trials = optimizer.results.trials
    text = opened(browser, optimizer.results, tmp_path / "report.html", width=390)
    assert all(words in text for words in ("ms <= 5", "infeasible", str(2**60 + 1), "None"))
    assert listed(browser) == [t.id for t in sorted(trials, key=lambda t: (t.id < 2, t.value))]
    for query, holds in {
        f"n = {2**60 + 1}": lambda t: t.config["n"] == 2**60 + 1,
        f"{names[1]}>0.9995 and norm != batch": lambda t: (
            t.config[names[1]] > 0.9995 and not t.config["norm"]
        ),
        "status = stopped": lambda t: t.id == 1,
        "INFEAS": lambda t: t.id == 0,
    }.items():
        assert sorted(listed(browser, query)) == [t.id for t in trials if holds(t)] != []
    assert len(listed(browser, "nope < 3")) == 20 and "nope" in text_of(browser, "#filter-problem")
    labels = browser.execute_script(
        "return [...document.querySelectorAll('svg text')].map((text) => text.textContent)"
    )
    assert {"\u2026probability_a", "\u2026probability_b", "0.99945"} <= set(labels)


@contextlib.contextmanager
def watching(folder):
    process = start("watch", folder)
    try:
        yield process.stdout.readline().strip()
    finally:
        process.terminate()
    assert finish(process) == ""


def test_watch_answers_only_its_own_address_and_only_reads(rich_sweep):
    before = {path: path.stat().st_mtime_ns for path in rich_sweep.rglob("*")}
    with watching(rich_sweep) as address, requests.Session() as client:
        client.trust_env = False
        root, _, token = address.partition("?")
        assert root.startswith("http://127.0.0.1:")
        for path in ("", "changes", "summary", "trials/5"):
            assert client.get(f"{root}{path}?{token}").status_code == 200
            assert client.post(f"{root}{path}?{token}").status_code == 405
            for query in ("", "token=", token[:-1], "token=\u00e9"):
                assert client.get(f"{root}{path}?{query}").status_code == 403
        for host, code in {
            "localhost:9": 200,
            "example.com": 403,
            "localhost.example": 403,
        }.items():
            assert client.get(address, headers={"Host": host}).status_code == code
        version = client.get(f"{root}changes?{token}").json()["version"]
        assert client.get(f"{root}changes?{token}&since={version}").json()["table"] is None
        assert "no trial 999" in client.get(f"{root}trials/999?{token}").json()["refusal"]
    assert before == {path: path.stat().st_mtime_ns for path in rich_sweep.rglob("*")}


def test_watch_shows_new_results_and_keeps_the_readers_place(browser, tmp_path):
    optimizer = Optimizer(box(2), journal=tmp_path, strategy="random", seed=0)
    run(optimizer, bowl, 60)
    plot = "document.querySelector('[data-figure=progress]')"
    with watching(tmp_path) as address:
        visit(browser, address)
        listed(browser, "x0 > 0.1")
        click(browser, "#trials nav button", 1)
        browser.execute_script(f"Plotly.relayout({plot}, {{'yaxis.range': [0.1, 0.2]}})")
        place = "return trials.getBoundingClientRect().top"
        before = listed(browser), pytest.approx(browser.execute_script(place), abs=1)
        newest = run(optimizer, lambda config: bowl(config) - 5, 9)[-1]
        wait_until(lambda: f"trial {optimizer.best.id}:" in text_of(browser, "#headline"), 60)
        wait_until(lambda: "69 finished" in text_of(browser, "#state"), 60)
        assert (listed(browser), browser.execute_script(place)) == before
        browser.execute_script(f"{plot}.scrollIntoView()")  # figures are redrawn as they are seen
        wait_until(lambda: browser.execute_script(f"return {plot}.data[0].x.length") == 69, 60)
        assert browser.execute_script(f"return {plot}.layout.yaxis.range") == [0.1, 0.2]
        assert listed(browser, "")[0] == newest.id and browser.complaints == []
    wait_until(lambda: "does not answer" in text_of(browser, "#trouble"), 20)


def test_a_few_wild_values_are_left_off_the_progress_figure():
    optimizer = Optimizer(box(1), strategy="random", seed=0)
    run(optimizer, lambda config: 1e11 if config["x0"] > 0.9 else 1 + config["x0"], 60)
    low, high = optimizer.results.figures()["progress"].layout.yaxis.range
    assert low < 1 and 1.9 < high < 5


def test_a_follower_knows_what_a_fresh_reader_does(tmp_path):
    optimizer = Optimizer(box(2), journal=tmp_path / "a", strategy="random", repeats=2)
    follower = Follower(journal := optimizer.results.path)
    for space in (box(2), box(2) | {"x0": Float(0, 0.5)}):
        optimizer = Optimizer(space, journal=journal, strategy="random", repeats=2)
        follower.catch_up()
        version = follower.version
        ids = [trial.id for trial in run(optimizer, bowl, 4)]
        follower.catch_up()
        assert sorted(follower.changed_since(version)) == ids and follower.changed_since(0) is None
        assert state_of(follower.study) == state_of(Results.open(journal))
    run(Optimizer(box(3), journal=tmp_path / "b", strategy="random"), bowl, 30)
    shutil.copy(tmp_path / "b" / journal.name, journal)
    follower.catch_up()
    assert state_of(follower.study) == state_of(Results.open(journal))


@pytest.mark.parametrize(
    ("trials", "objective", "keywords", "words"),
    [
        (0, bowl, {}, "No trial has completed yet"),
        (1, bowl, {}, "too early to say"),
        (12, lambda config: None, {}, "12 trials failed"),
        (15, lambda config: 1.0, {}, "exactly the same value"),
        (
            20,
            lambda config: [config["x0"], 1 - config["x0"]],
            {"mode": ["min", "min"]},
            "The Pareto front has",
        ),
        (10_000, bowl, {"strategy": "random"}, "1 to 25 of 10000"),
    ],
    ids=["empty", "one", "failures", "flat", "front", "large"],
)
def test_every_kind_of_sweep_gives_a_sensible_page(
    browser, tmp_path, trials, objective, keywords, words
):
    optimizer = Optimizer(box(20 if trials > 100 else 2), seed=0, **keywords)
    run(optimizer, objective, trials)
    assert words in opened(browser, optimizer.results, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 15e6
    assert browser.execute_script("return document.querySelectorAll('*').length") < 10_000
