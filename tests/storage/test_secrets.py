"""Secrets are masked before they are stored, so that nothing made from a study holds them."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

import boxwise as bw
from boxwise.history.masking import masked
from tests.problems import LINE


@pytest.mark.parametrize(
    "template",
    [
        "cannot reach postgresql://me:{}@db.invalid/tune",
        "redis://:{}@cache.invalid:6379",
        "GET https://api.invalid/v1?api_key={}&page=2",
        "train --api-key {} --lr 0.1",
        "train --password={} --lr 0.1",
        "train --hf-token '{}' --lr 0.1",
        "Command '['train', '--api-key', '{}', '--lr', '0.1']' returned non-zero exit status 1.",
        "Command '['train', '--password={}']' timed out",
        'Command ["train", "--token", "{}"]',
        "env WANDB_API_KEY={} AWS_SECRET_ACCESS_KEY={} train",
        "host=db password={} user=me",
        "curl -H 'Authorization: Bearer {}' -u me:{} https://api.invalid",
        "{{'Authorization': 'Basic {}', 'X-Api-Key': '{}'}}",
        '{{"client_secret": "{}", "lr": 0.1}}',
        "connect(user='me', password='{}')",
    ],
)
def test_a_secret_is_masked_and_the_rest_is_kept(template):
    clean = template.format("***", "***")
    assert masked(template.format("hunter2-X", "hunter2-X")) == clean == masked(clean)


@pytest.mark.parametrize(
    "text",
    [
        "--password 'hunter two' x",
        "['--password=hunter two']",
        "['--password', \"hunter's two\"]",
        "--password hunter&two",
        "bad key sk-" + "hunter1two" * 3,
        "https://" + "hunter1two" * 3 + "@git.invalid/repo",
    ],
)
def test_no_part_of_an_awkward_secret_is_left(text):
    assert "hunter" not in masked(text)
    assert "two" not in masked(text)


@pytest.mark.parametrize(
    "text",
    [
        "train --max-tokens 512 --tokenizer bert --pad-token x --key-dim 64 --token {token} eos_token=2",
        "KeyError: 'token'",
        "SyntaxError: unexpected token: }",
        "password authentication failed for user me",
        "argument --api-key: expected one argument",
        "--password is required",
        "train --use-auth-token --lr 0.1",
        "http://host.invalid:8080/users/me@lab",
        "postgresql://me@db.invalid/tune",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert masked(text) == text


def test_a_secret_of_the_command_is_masked_where_it_stands_alone():
    assert masked("hunter2 was refused", declared_in="train --api-key hunter2") == "*** was refused"


def test_no_secret_reaches_the_database_an_export_or_the_report(db, tmp_path, boxwise):
    command = ["train", "--api-key", "hunter2", "postgresql://me:hunter2@db.invalid/data"]

    def objective(params):
        raise subprocess.CalledProcessError(1, command)

    with bw.Study(LINE, storage=db, program=" ".join(command), seed=0) as study:
        study.add({"x": 0}, None, notes={"command": command, "db": {"password": "hunter2"}, "token": "the"})
        with pytest.raises(bw.NoSuccessError) as failure:
            study.optimize(objective, n_trials=2, progress=False)
        assert "'--api-key', '***'" in study.trials[1].error
        assert study.trials[0].notes["token"] == "the"
        study.report(tmp_path / "report.html")
        assert "hunter2" not in study.summary() + str(failure.value)
    boxwise("export", db, tmp_path / "trials.csv")
    assert (tmp_path / "trials.csv").exists()
    assert [path.name for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_a_secret_that_an_earlier_release_stored_is_not_shown(db):
    with bw.Study(LINE, storage=db) as study:
        study.fail(study.ask(), error="train --password PLACE")
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE boxwise_events SET body = replace(body, '***', 'hunter2')")
    assert bw.load(db).trials[0].error == "train --password ***"
