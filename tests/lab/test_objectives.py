"""Several objectives in a campaign, and in the sheets that it imports and exports."""

from pathlib import Path

import pytest

import boxwise as bw
from tests.lab.test_lab import lab  # noqa: F401

SPACE = ["--param", "T=20..100:step=5"]
BOTH = ["--minimize", "waste", "--maximize", "yield", *SPACE]


def measured(rows):
    return [row | {"waste": 1000 + int(row["T"]), "yield": int(row["T"]) - 10} for row in rows]


def test_a_campaign_has_a_column_and_a_prediction_for_each_objective(lab):  # noqa: F811
    rows = lab.suggest(*BOTH, "-n", 9, "--threshold", "yield>=35", "--worth", 50)
    assert "minimize waste and maximize yield" in lab.output
    output = lab.record(rows := measured(rows))
    front = sorted((row["waste"], row["yield"]) for row in rows if row["yield"] >= 35)
    assert [tuple(trial.values.values()) for trial in lab.study.best_trials] == front
    assert all(f"waste {waste}, yield {gain} in {rows[0]['id'][:3]}" in output for waste, gain in front)
    assert ("hypervolume by 1% is worth" in output, "you said 50" in output) == (True, True)
    assert lab.study.history.settings.min_gain_per_cost == pytest.approx(0.01 / 50)
    [row] = measured(lab.suggest("--worth", "inf", "-n", 1))
    for name in ("waste", "yield"):
        low, middle, high = (float(row[f"predicted {name}{end}"]) for end in (" low", "", " high"))
        assert low <= middle <= high
        assert middle == pytest.approx(row[name], abs=8)
    lab.record([row])
    assert lab.study.trials[-1].notes == {}


def test_objectives_arrive_apart_or_fail_alike_in_record_and_import(lab):  # noqa: F811
    cells = [(5, ""), ("", 60), (7, "failed"), (8, 80)]
    rows = lab.suggest(*BOTH, "-n", 4, "--limit", "Waste<=7.5")
    rows = [row | {"waste": waste, "yield": gain} for row, (waste, gain) in zip(rows, cells, strict=True)]
    assert "has no yield, so it cannot be on the front" in lab.record(rows)
    trials = lab.study.trials
    assert [trial.state for trial in trials] == ["complete", "pending", "failed", "complete"]
    assert (trials[2].notes["waste"], lab.study.best_trials) == (7, [])
    imported = bw.import_trials(lab.sheet, objectives=lab.study.objectives)
    assert [(trial.state, *trial.values.values()) for trial in imported.added] == [
        ("complete", 5, None),
        ("failed", 7, None),
        ("complete", 8, 80),
    ]
    assert "1 result with no yield cannot be on the front" in str(imported)
    assert "0 new results, 3 unchanged, 1 still empty" in lab.record(rows)
    rows[0]["yield"], rows[1]["waste"], rows[2]["yield"] = 50, 6, 70
    lab.record(rows)
    assert [tuple(trial.values.values()) for trial in lab.study.best_trials] == [(5, 50), (6, 60), (7, 70)]


def test_an_objective_can_be_added_and_dropped(lab):  # noqa: F811
    rows = measured(lab.suggest("--maximize", "yield", *SPACE, "-n", 3, "--worth", 1e6, "--limit", "purity>=0"))
    lab.record([row | {"purity": purity} for row, purity in zip(rows, ["", 1, 1], strict=True)])
    assert "give --maximize yield too" in lab.run("suggest", "--maximize", "purity", refused=True)
    flags = ["--minimize", "waste", "--maximize", "Yield", "--maximize", "purity", "--limit", "none", "-n", 0]
    assert "give it again" in lab.run("suggest", *flags, refused=True)
    assert "maximize yield and minimize waste and maximize purity" in lab.run("suggest", *flags, "--worth", 5)
    assert [trial.values for trial in lab.study.trials] == [
        {"yield": row["yield"], "waste": row["waste"], "purity": purity}
        for row, purity in zip(rows, [None, 1, 1], strict=True)
    ]
    assert {trial.state for trial in lab.study.trials} == {"complete"}
    lab.run("suggest", "--maximize", "yield", "--worth", "inf", "-n", 0)
    assert (lab.study.objectives, lab.study.best.value) == ({"yield": "maximize"}, max(row["yield"] for row in rows))


@pytest.mark.parametrize("name", ["all.csv", "all.xlsx"])
def test_a_sheet_with_several_objectives_is_imported_exported_and_continued(name, lab):  # noqa: F811
    Path("old.csv").write_text("T,waste,yield,waste SE\n20,1,10,0.5\n60,2,50,\n80,3,40,\n90,4,failed,\n")
    assert "of waste, from the column 'waste SE'" in lab.run("import", "old.csv", *BOTH[:4])
    assert "0 trials; the study had 4 already" in lab.run("import", "old.csv")
    lab.run("suggest", "--threshold", "waste<=3", "-n", 0)
    lab.run("export", name)
    copy = bw.import_trials(name).study
    assert copy.history.objectives == lab.study.history.objectives
    assert [(one.state, one.values, one.stderr) for one in copy.trials] == [
        (one.state, one.values, one.stderr) for one in lab.study.trials
    ]
    assert [(trial.params["T"], trial.stderr) for trial in copy.best_trials] == [(20, 0.5), (60, None)]
    assert "name the same objectives" in lab.run("import", "old.csv", "--maximize", "yield", refused=True)


def test_no_objective_among_the_candidates_is_a_parameter(lab):  # noqa: F811
    Path("c.csv").write_text("base,T,waste,yield\nA,20,1,\nA,60,1,\nB,20,2,\nB,60,2,\n")
    [row] = lab.suggest(*BOTH[:4], "--candidates", "c.csv", "-n", 1)
    assert (list(lab.study.history.space.parameters), row["waste"]) == (["base", "T"], "")


def test_one_column_is_not_two_objectives(lab):  # noqa: F811
    Path("old.csv").write_text("T,wet mass\n20,1\n")
    assert "given twice" in lab.run("import", "old.csv", "--minimize=wet mass", "--maximize=wet mass", refused=True)
    assert "two spellings" in lab.run("import", "old.csv", "--minimize=wet mass", "--maximize=wet_mass", refused=True)
    assert "share a column" in lab.run("suggest", *SPACE, "--minimize=wet mass", "--maximize=wet_mass", refused=True)
    with pytest.raises(bw.InputError, match="keep one minimize='T'"):
        bw.import_trials("old.csv", maximize="T", minimize="T")
