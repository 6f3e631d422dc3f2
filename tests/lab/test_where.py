import json
import sys

import pytest

import boxwise as bw
from tests.lab.test_lab import lab  # noqa: F401

FLAGS = ["--maximize", "yield", "--param", "Water (g)=0..100", "--param", "oil=0..100:step=5", "--param", "wax=0..20"]


def test_a_campaign_on_a_mixture(lab):  # noqa: F811
    rows = lab.suggest(*FLAGS, "--param", "salt=0.0..9.0", "--where", "water + Oil + wax + salt / 3 == 100")
    assert "{Water (g)} + oil + wax + salt / 3 == 100" in lab.output
    lab.record([row | {"yield": row["oil"]} for row in rows])
    assert [trial.params["salt"] for trial in lab.study.trials] == [float(row["salt"]) for row in rows]
    for row in rows + lab.suggest("--fix", "wax=7"):
        total = sum(float(row[name]) for name in ("Water (g)", "oil", "wax")) + float(row["salt"]) / 3
        assert total == pytest.approx(100, abs=1e-9)
    assert "cannot hold" in lab.run("suggest", "--param", "oil=150..200:step=5", refused=True)
    lab.suggest("--param", "oil=150..200:step=5", "--where", "oil + wax <= 160", "-n", 0)
    assert lab.study.history.settings.where == ["oil + wax <= 160"]
    lab.suggest("--where", "none", "-n", 0)
    assert lab.study.history.settings.where == []


def test_an_export_and_the_report_keep_the_formulas(lab, boxwise, tmp_path):  # noqa: F811
    lab.record([row | {"yield": row["oil"]} for row in lab.suggest(*FLAGS, "--where", "oil + wax <= 30", "-n", 2)])
    lab.run("export", "all.csv")
    assert boxwise("import", "copy.db", "all.csv")[0] == 0
    with bw.load("copy.db") as copy:
        assert "oil + wax <= 30" in copy.summary()
        copy.report(tmp_path / "report.html")
    assert "oil + wax &lt;= 30" in (tmp_path / "report.html").read_text()


def test_run_takes_formulas_from_flags_and_from_a_file(boxwise, tmp_path):
    command = json.dumps([sys.executable, "-Sc", "print('loss={a}', {b})"])
    settings = f'command = {command}\nminimize = "loss"\nwhere = "a + b == 7"\n[params]\na = "0..9"\nb = "0..9"\n'
    (job := tmp_path / "job.toml").write_text(settings)
    for flags, total in (([], 7), (["--where", "a+b==4"], 4)):
        code, out, error = boxwise("run", job, "--n-trials", 1, "--json", *flags)
        assert code == 0, error
        assert sum(json.loads(out)["best"]["params"].values()) == total
