"""Secrets are masked before anything is stored."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grovetune import Float, Optimizer, Results
from grovetune.masking import SecretMasker, find_secrets
from grovetune.trials.launch import Launch
from grovetune.views.table import write_csv

SECRET = "made-up/Secret+0123"


@pytest.mark.parametrize(
    "name",
    ["HF_TOKEN", "WANDB_API_KEY", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "db_password", "GH_PAT"],
)
def test_a_variable_is_secret_by_its_name(name):
    assert find_secrets({name: SECRET})[SECRET] == name


@pytest.mark.parametrize(
    "environment",
    [
        {"TOKENIZERS_PARALLELISM": "disabled"},
        {"HF_TOKEN_PATH": "/home/user/token"},
        {"MONKEY": "not a secret"},
        {"MAX_TOKEN": "12345678"},
        {"API_KEY": "none"},
    ],
)
def test_other_values_are_left_alone(environment):
    assert find_secrets(environment) == {}


def test_passwords_in_urls_encodings_and_each_line_of_a_key_are_masked():
    environment = {
        "DB": "pg://me:p%40ssword@host/db",
        "SSH_KEY": "first line\nsecond line",
        "A": SECRET,
    }
    masker = SecretMasker(find_secrets(environment, ["A"]))
    text = b"p@ssword p%40ssword second line ?t=made-up%2FSecret%2B0123"
    assert masker.mask(text) == b"<masked:DB> <masked:DB> <masked:SSH_KEY> ?t=<masked:A>"


@given(
    st.lists(st.sampled_from(["abcabd", "abdxyz!", "abc", "ab", "\n", " "])),
    st.sets(st.integers(0, 60)),
)
def test_masking_does_not_depend_on_how_output_is_split(parts, cuts):
    data, masker = "".join(parts).encode(), SecretMasker({"abcabd": "A", "abdxyz!": "B"})
    bounds = [0, *sorted(cuts), len(data) + 61]
    masked = b"".join(masker.feed(data[a:b]) for a, b in zip(bounds, bounds[1:], strict=False))  # noqa: RUF007
    masked += masker.flush()
    assert b"abcabd" not in masked and b"abdxyz!" not in masked
    assert masked == masker.mask(data)


def test_a_value_that_names_the_metric_is_not_masked(monkeypatch):
    monkeypatch.setenv("METRIC", "val_accuracy")
    monkeypatch.setenv("DATA", "/private/data")
    launch = Launch(["val_accuracy"], command=["${envvar:METRIC}", "${envvar:DATA}"])
    assert "/private/data" in launch.find_secrets() and "val_accuracy" not in launch.find_secrets()


def test_errors_and_texts_that_are_told_reach_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", SECRET)
    optimizer = Optimizer({"x": Float(0, 1)}, metric="loss", journal=tmp_path)
    optimizer.tell(optimizer.ask(), None, error=f"401 for {SECRET}")
    optimizer.tell(optimizer.ask(), {"loss": 1, "url": f"?token={SECRET}"})
    optimizer.tell(optimizer.ask(), {"loss": SECRET})
    write_csv(Results.open(tmp_path), exported := io.StringIO())
    assert SECRET not in (tmp_path / "journal.jsonl").read_text()
    assert exported.getvalue().count("<masked:SERVICE_TOKEN>") == 3
