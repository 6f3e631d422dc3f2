"""--warm-start, in `boxwise run` and in a lab campaign."""

import csv
import json
import sys

import boxwise as bw

PROGRAM = [sys.executable, "-S", "-c", "import sys; print('loss =', abs(float(sys.argv[1]) - 0.9))", "{x}"]


def earlier_study(path, objective, space, **settings):
    bw.minimize(objective, space, n_trials=20, policy="sobol", seed=0, storage=path, progress=False, **settings).close()


def test_a_settings_file_names_earlier_studies_beside_it_and_a_flag_removes_them(boxwise, tmp_path):
    (folder := tmp_path / "job").mkdir()
    earlier_study(folder / "old.db", lambda params: abs(params["x"] - 0.9), {"x": bw.Float(0, 1)})
    (folder / "a.toml").write_text(
        'warm_start = "old.db"\nminimize = "loss"\nstorage = "a.db"\n[params]\nx = "0.0..1.0"'
    )
    status = json.loads(boxwise("run", "job/a.toml", "--n-trials", "1", "--json", "--quiet", "--", *PROGRAM)[1])
    assert status["best"]["value"] < 0.1
    assert status["earlier_studies"][0]["trials"] == 20
    assert "old.db, 20 trials: untested" in boxwise("status", "job/a.db")[1]
    boxwise("run", "job/a.toml", "--warm-start", "none", "--n-trials", "1", "--quiet", "--", *PROGRAM)
    assert "old.db" not in boxwise("status", "job/a.db")[1]


def test_a_campaign_starts_from_a_sheet_and_suits_each_batch_to_its_fixed_value(boxwise, tmp_path):
    grid = [(heat, hours) for heat in range(20, 101, 20) for hours in range(1, 10)]
    rows = [f"{heat},{hours},{90 - (hours - (110 - heat) / 10) ** 2}" for heat, hours in grid]
    (tmp_path / "old.csv").write_text("\n".join(["heat,hours,yield", *rows]))
    setup = ["--maximize", "yield", "--param", "heat=20..100:step=10", "--param", "hours=1..9", "--seed", "0"]
    boxwise("suggest", "lab.db", *setup, "--warm-start", "old.csv", "-n", "0")
    (tmp_path / "old.csv").unlink()
    for heat, best_hours in ((30, 8), (90, 2)):
        boxwise("suggest", "lab.db", "--fix", f"heat={heat}", "-n", "1", "--more", "-o", f"{heat}.csv")
        [row] = csv.DictReader((tmp_path / f"{heat}.csv").read_text(encoding="utf-8-sig").splitlines())
        assert abs(int(row["hours"]) - best_hours) <= 1
