import csv
import math
import re
from dataclasses import replace

import pandas as pd
import pytest

import boxwise as bw

ODD = ["=1+1", "007", "-", "NA", "", " a ", "1,5", "1.234", "None", "null", "TRUE", '"q"', "'=x", "a\nb\x00", "_x000A_"]
ODD += ["é;\t", "\ud800", "2024-01-02", None, True, 7, 0.1 + 0.2, 1.234, 1e22, 10**18 + 1, (64, 64), {"a": [1]}]
KEPT = ("params", "state", "value", "cost", "notes", "error", "constraints", "curve", "step_costs", "steps", "charged")
KEPT += ("cost_source", "timed_out", "started", "finished", "row", "outcomes")

SCREEN = """\
run,Base,temperature (C),yield,purity,cost,notes
1,KOH,20,0,90,2.5,
2,KOH,20,0,90,2.5,again
3,DBU,20,41.5,,4,
4,DBU,60,failed,,4,spilt
5,KOH,60,,,2.5,
6,KOH,60,77,99,2.5,
"""


def facts(study):
    return [
        repr([sorted(v.items()) if isinstance(v, dict) else v for v in map(vars(t).get, KEPT)]) for t in study.trials
    ]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
def test_an_export_restores_every_trial_exactly(suffix, tmp_path):
    space = {
        "value": bw.Choice(ODD),
        "=x": bw.Float(1e-9, 1, log=True),
        "X": bw.Choice([None, 2.0], when={"value": ["007", None]}),
        "x": bw.Int(0, 9),
    }
    study = bw.Study(space, direction="maximize", budget=500, metric="gain", policy="ucb", seed=3)
    for i, odd in enumerate(ODD):
        params = {"value": odd, "=x": 1 / (i + 3), "X": None if odd else 2.0, "x": i % 10}
        notes = {"a b": [odd] if isinstance(odd, dict) else str(odd), "n": i} if i % 2 else str(odd)
        study.add(params, math.pi / (i + 1), i / 7, charge=i > 3, constraints={"m": i - 5.5, "t": None}, notes=notes)
    study.fail(study.ask(), 1.0, error="=cmd|' /C calc'!A0", timed_out=True)
    study.abandon(study.ask(), 0.0)
    study.ask()
    path = bw.export_trials(study, tmp_path / f"trials.{suffix}")

    copy = bw.import_trials(path).study
    assert facts(copy) == facts(study)
    assert (copy.direction, copy.spent, copy.history.settings) == ("maximize", study.spent, study.history.settings)
    assert copy.history.space.to_json() == study.history.space.to_json()
    assert bw.import_trials(path, copy).added == bw.import_trials(path, study).added == []
    frame = (
        pd.read_excel(path, header=None)
        if suffix == "xlsx"
        else pd.read_csv(path, header=None, sep=None, engine="python")
    )
    texts = [cell for cell in frame.to_numpy().ravel() if isinstance(cell, str)]
    assert not [text for text in texts if text[0] in "=+@" or (text[0] == "-" and not text[1].isdigit())]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_curves_and_paused_runs_are_restored(suffix, tmp_path):
    study = bw.Study({"x": bw.Float(0, 1)}, steps=3, budget=100)
    run = bw.Trial(0, {"x": 0.5}, bw.State.COMPLETE, 0.1, 3.0, steps=3, curve=(None, 1 / 3, 0.1), step_costs=(1.0,) * 3)
    study.add_trials([run, replace(run, state=bw.State.PAUSED, value=None, cost=1.0, curve=(0.7,), step_costs=(1.0,))])
    copy = bw.import_trials(bw.export_trials(study, tmp_path / f"a.{suffix}")).study
    assert facts(copy) == facts(study)
    assert (copy.trials[0].curve, copy.trials[1].state) == ((None, 1 / 3, 0.1), "paused")


def test_a_pool_and_trials_from_an_earlier_space_are_restored(tmp_path):
    def pool(top):
        return bw.Pool([{"x": x, "price": math.sqrt(x)} for x in range(1, top)], {"x": bw.Int(1, top)})

    study = bw.Study(pool(9000), cost="price", budget=1000)
    study.add({"x": 8000}, 1.0)
    study.tell(study.ask(fixed={"x": 3}), 2.0)
    study.reshape(pool(7000))
    copy = bw.import_trials(bw.export_trials(study, tmp_path / "a.xlsx")).study
    assert facts(copy) == facts(study)
    assert copy.history.space.to_json() == study.history.space.to_json()
    assert copy.ask(fixed={"x": 16}).expected_cost == 4


def test_a_later_export_brings_the_results_of_pending_trials(tmp_path):
    study = bw.Study({"x": bw.Float(0, 1)}, budget=10)
    trial = study.ask()
    early = bw.export_trials(study, tmp_path / "early.csv")
    copy = bw.import_trials(early).study
    study.tell(trial, 0.5, 2.0)
    bw.import_trials(bw.export_trials(study, tmp_path / "late.csv"), copy)
    assert (copy.best.value, copy.spent, len(copy.history.pending)) == (0.5, 2.0, 0)
    assert bw.import_trials(early, copy).added == []


def test_optunas_export(boxwise, tmp_path):
    import optuna

    has_named_constraints = hasattr(optuna.Trial, "set_constraint")  # new in Optuna 5

    def objective(trial):
        lr = trial.suggest_float("lr", 1e-5, 1e-1, log=True)
        if trial.number == 3:
            raise ValueError
        if trial.suggest_categorical("opt", ["adam", "sgd"]) == "sgd":
            trial.suggest_int("warm_up", 1, 100)
        trial.suggest_categorical("weights", [None, "balanced"])
        trial.suggest_categorical("bias", [True, False])
        trial.set_user_attr("host", "=gpu")
        if has_named_constraints:
            trial.set_constraint("memory", trial.number - 20)
        else:  # as a sampler's constraints_func leaves it
            trial.storage.set_trial_system_attr(trial._trial_id, "constraints", [trial.number - 20])
        if trial.number == 5:
            trial.report(-99.0, 1)
            raise optuna.TrialPruned
        return math.nan if trial.number == 7 else lr

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    theirs = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    theirs.optimize(objective, n_trials=30, catch=ValueError)
    theirs.ask()
    theirs.trials_dataframe().to_csv(tmp_path / "optuna.csv")

    assert "--minimize value" in boxwise("import", "tune.db", "optuna.csv")[2]
    assert not (tmp_path / "tune.db").exists()
    assert "row 5, 32, with no result" in boxwise("import", "tune.db", "optuna.csv", "--minimize", "value")[1]
    assert "0 trials; the study had 29 already" in boxwise("import", "tune.db", "optuna.csv")[1]
    with bw.load(tmp_path / "tune.db") as study:
        ran = [trial for trial in theirs.trials[:30] if trial.number != 3]
        assert [repr(sorted(t.params.items())) for t in study.trials] == [repr(sorted(t.params.items())) for t in ran]
        assert [t.cost for t in study.trials] == pytest.approx([t.duration.total_seconds() for t in ran])
        assert [study.trials[n].state for n in (4, 6)] == ["lost", "failed"]
        assert (study.best.value, study.best.notes, study.spent) == (theirs.best_value, {"host": "=gpu"}, 0)
        assert study.trials[-1].constraints == {"memory" if has_named_constraints else "0": 9}
        assert study.history.space.parameters["warm_up"].when == {"opt": ["sgd"]}
        assert study.history.space.parameters["lr"].log
        study.configure(metric="loss", budget="1m")
        assert study.ask().origin != "design"


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_export(tmp_path):
    from sklearn.datasets import load_iris
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    grids = [
        {"criterion": ["gini"], "max_depth": [None, 2, -1], "ccp_alpha": [0.0, 0.01]},
        {"criterion": ["entropy"], "max_depth": [None, 3], "min_samples_leaf": [1, 5], "ccp_alpha": [0.0]},
    ]
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), grids, cv=3).fit(*load_iris(return_X_y=True))
    results = search.cv_results_
    pd.DataFrame(results).to_csv(tmp_path / "cv.csv")

    study = bw.import_trials(tmp_path / "cv.csv", charge=True).study
    assert [repr(sorted(t.params.items())) for t in study.trials] == [
        repr(sorted(p.items())) for p in results["params"]
    ]
    assert (study.direction, study.best.value) == ("maximize", search.best_score_)
    assert [t.state == "failed" for t in study.trials] == [p["max_depth"] == -1 for p in results["params"]]
    assert study.spent == pytest.approx(3 * (results["mean_fit_time"] + results["mean_score_time"]).sum())
    assert bw.import_trials(tmp_path / "cv.csv", study).added == []
    with pytest.raises(bw.InputError, match="the study's direction is minimize"):
        bw.import_trials(tmp_path / "cv.csv", bw.Study(study.history.space))


def test_any_sheet_with_named_columns(tmp_path):
    (path := tmp_path / "screen.csv").write_text(SCREEN)
    imported = bw.import_trials(path, maximize="yield")
    study = imported.study
    assert [(*t.params.values(), t.state, t.value, t.cost) for t in study.trials] == [
        ("KOH", 20, "complete", 0, 2.5),
        ("KOH", 20, "complete", 0, 2.5),
        ("DBU", 20, "complete", 41.5, 4),
        ("DBU", 60, "failed", None, 4),
        ("KOH", 60, "complete", 77, 2.5),
    ]
    assert study.trials[1].notes == {"run": 2, "purity": 90, "notes": "again"}
    assert (study.spent, "row 6, with no result" in str(imported)) == (0, True)

    title, *rows = SCREEN.replace(",", ";").replace(".", ",").splitlines()
    path.write_text("\n".join(["\ufeffMarch", "", title.upper(), *rows[::-1], "", "7;KOH;20;0;90;2,5;"]))
    assert [t.notes["RUN"] for t in bw.import_trials(path, study, charge=True).added] == [7]
    assert study.spent == 2.5


def test_a_sheet_into_an_existing_study(tmp_path):
    (path := tmp_path / "screen.csv").write_text(SCREEN)
    study = bw.Study({"base": bw.Choice(["koh", "dbu"]), "temperature": bw.Float(0, 50)}, direction="maximize")
    with pytest.raises(bw.InputError, match=r"row 5, column 'temperature \(C\)': it is 60.*Also check row 7"):
        bw.import_trials(path, study, maximize="yield")
    assert study.trials == []
    bw.import_trials(path, study, maximize="yield", params={"temperature": bw.Float(0, 100)})
    assert study.best.params == {"base": "koh", "temperature": 60.0}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("41.5", "trace", "row 4, column 'yield': 'trace' is not a result"),
        ("3,DBU,20", "3,DBU,2O", "row 4, column 'temperature (C)': '2O' is not a number"),
        ("6,KOH", "6,koh", "row 7, column 'Base': 'koh' is spelled 'KOH'"),
        ("6,KOH", "6,KOH.", "row 7, column 'Base': 'KOH.' is spelled 'KOH'"),
        ("3,DBU", "3,", "row 4, column 'Base': it is empty"),
        (",4,spilt", ",-4,spilt", "row 5, column 'cost': '-4' is not a valid cost"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(old, new, message, boxwise, tmp_path):
    (tmp_path / "bad.csv").write_text(SCREEN.replace(old, new))
    code, _, error = boxwise("import", "lab.db", "bad.csv", "--maximize", "yield")
    assert (code, message in error, (tmp_path / "lab.db").exists()) == (2, True, False)


def test_a_name_is_one_choice_however_its_spaces_and_accents_were_typed(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        'solvent,y\n"dry\n\u00e9ther",1\ndry\u00a0e\u0301ther,2\n', encoding="utf-8"
    )
    assert bw.import_trials(path, minimize="y").study.history.space.parameters["solvent"].values == ["dry \u00e9ther"]


def test_a_running_time_is_the_cost_unless_it_is_named_as_a_parameter(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b,elapsed,y\n1,1,1.5,3\n1,2,2.5,4\n")
    best = bw.import_trials(path, minimize="y").study.best
    assert (best.params, best.cost) == ({"a": 1, "b": 1}, 1.5)
    best = bw.import_trials(path, minimize="y", params=["a", "elapsed"]).study.best
    assert (best.params, best.cost) == ({"a": 1, "elapsed": 1.5}, None)


def test_export_replaces_a_file_only_when_asked(boxwise, tmp_path):
    (tmp_path / "screen.csv").write_text(SCREEN)
    boxwise("import", "lab.db", "screen.csv", "--maximize", "yield")
    assert boxwise("export", "lab.db", "screen.csv")[0] == 2
    assert "study's database first" in boxwise("import", "screen.csv", "lab.db")[2]
    assert (tmp_path / "screen.csv").read_text() == SCREEN
    assert boxwise("export", "lab.db", "-o", "screen.csv", "--overwrite")[:2] == (0, "Wrote 5 trials to screen.csv\n")
    assert pd.read_csv(tmp_path / "screen.csv")["value"].max() == 77


def screen(path, **columns):
    """Twelve experiments that form no grid."""
    temperatures, yields = [20, 45, 30, 80, 55, 65] * 2, [12, 41, 33, 5, 77, 60, 18, 52, 26, 90, 70, 84]
    frame = pd.DataFrame({"base": ["KOH"] * 6 + ["DBU"] * 6, "T (C)": temperatures, "yield": yields})
    frame.assign(**columns).to_csv(path, index=False)
    return path


def test_outcomes_labels_and_second_units_are_not_parameters(tmp_path):
    names = ["Yield isolated", "yield SD", "Conversion SM", "TON", "loss_train", "Cost per g", "Sample", "Run date"]
    others = {name: [(5 * i) % 12 for i in range(12)] for name in names}
    others |= {"T (K)": lambda frame: frame["T (C)"] + 273, "loss_weight": [1, 2, 3] * 4}
    study = bw.import_trials(screen(tmp_path / "screen.csv", **others), maximize="yield").study
    assert list(study.history.space.parameters) == ["base", "T (C)", "loss_weight"]
    assert set(study.trials[0].notes) == {*names, "T (K)"}


@pytest.mark.parametrize(
    ("name", "column", "sign"),
    [
        ("mass", lambda frame: frame["yield"] * 1.7, "12 different numbers in 12 rows"),
        ("time", [math.pi * i for i in range(12)], "12 different numbers"),
        ("signal", [0.12345678, 0.87654321] * 6, "many digits"),
        ("label", [f"flask {i}" for i in range(12)], "another text in every row"),
    ],
)
def test_a_column_that_may_have_been_measured_needs_a_decision(name, column, sign, tmp_path):
    path = screen(tmp_path / "screen.csv", **{name: column})
    with pytest.raises(bw.InputError, match=f"{sign}.*ignore='{name}'"):
        bw.import_trials(path, maximize="yield")
    assert name not in bw.import_trials(path, maximize="yield", ignore=[name]).study.trials[0].params
    assert name in bw.import_trials(path, maximize="yield", params=["base", name]).study.trials[0].params


def test_results_of_another_metric_are_not_mixed_in(tmp_path):
    path = screen(tmp_path / "screen.csv", purity=[90, 95, 99] * 4)
    study = bw.import_trials(path, maximize="yield").study
    export = bw.export_trials(bw.import_trials(path, maximize="purity").study, tmp_path / "purity.csv")
    for file, goal in ((path, "purity"), (export, None)):
        with pytest.raises(bw.InputError, match="results for 'purity', but the study's are for 'yield'"):
            bw.import_trials(file, study, maximize=goal)
    assert len(study.trials) == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pool,T,yield\nKOH,20,5\nDBU,30,7\nKOH,30,7\nAverage,26.7,6.3", "row 5: it is a total or average"),
        ("pool;yield;cost\nKOH;5;1.200\nDBU;7;950", "row 2, column 'cost': '1.200' could be"),
        ("pool,yield\nKOH,5%\nDBU,0.7", "row 3, column 'yield': '0.7' has no % sign"),
    ],
)
def test_what_would_be_misread_is_refused(text, message, tmp_path):
    (path := tmp_path / "screen.csv").write_text(text)
    with pytest.raises(bw.InputError, match=message):
        bw.import_trials(path, maximize="yield")
    path.write_text("pool,yield\nmax,5\nmin,7\nmean,9")
    assert len(bw.import_trials(path, maximize="yield").added) == 3


RUNS = """\
State,lr,loss,cost
finished,0.01,0.31,600
crashed,0.1,0.05,12
running,0.005,0.09,100
KILLED,0.2,0.01,7
failed,,,1
,0.003,0.28,610
"""


@pytest.mark.parametrize("options", [{}, {"params": ["lr"]}, {"ignore": ["State"]}])
def test_an_unfinished_run_is_never_the_best(options, tmp_path):
    (path := tmp_path / "runs.csv").write_text(RUNS)
    imported = bw.import_trials(path, minimize="loss", **options)
    ends = [("complete", 600), ("failed", 12), ("lost", 7), ("complete", 610)]
    assert [(trial.state, trial.cost) for trial in imported.added] == ends
    assert (imported.study.best.value, imported.study.best.params) == (0.28, {"lr": 0.003})
    assert (imported.added[1].error, "row 4, 6" in str(imported)) == ("its State was crashed, at 0.05", True)
    path.write_text(RUNS.replace("running", "finished"))
    assert [trial.value for trial in bw.import_trials(path, imported.study).added] == [0.09]


def test_a_state_that_is_unclear_needs_a_decision_and_a_parameter_is_not(tmp_path):
    (path := tmp_path / "runs.csv").write_text(RUNS.replace("KILLED", "odd"))
    with pytest.raises(bw.InputError, match="row 5, column 'State': 'odd' does not say whether the run finished"):
        bw.import_trials(path, minimize="loss")
    assert bw.import_trials(path, minimize="loss", ignore=["State"]).study.best.value == 0.01
    path.write_text("state,loss\nsolid,1\nliquid,2\n")
    assert bw.import_trials(path, minimize="loss").study.best.params == {"state": "solid"}
    path.write_text("state,loss\nrunning,1\nwalking,2\n")
    assert bw.import_trials(path, minimize="loss", params=["state"]).study.best.params == {"state": "running"}


@pytest.mark.parametrize(("resource", "best"), [("param_seed", 0.9), ("param_n_estimators", 0.99)])
def test_an_early_round_of_halving_is_unfinished_unless_its_resource_is_a_parameter(resource, best, tmp_path):
    sizes = [20, 20, 60]
    columns = {"n_resources": sizes, "mean_fit_time": 1, "param_C": [1, 2, 2], "mean_test_score": [0.5, 0.99, 0.9]}
    pd.DataFrame(columns | {resource: 0 if resource == "param_seed" else sizes}).to_csv(tmp_path / "cv.csv")
    assert bw.import_trials(tmp_path / "cv.csv").study.best.value == best


def test_durations_as_pandas_python_and_spreadsheets_write_them(tmp_path):
    durations = {"0 days 00:00:01.500000": 1.5, "1 day, 2:00:00": 93_600, "00:01:02,5": 62.5, "90": 90}
    frame = pd.DataFrame({"value": range(4), "duration": list(durations), "params_x": range(4), "state": "COMPLETE"})
    frame.to_csv(path := tmp_path / "optuna.csv")
    assert [trial.cost for trial in bw.import_trials(path, minimize="value").added] == list(durations.values())
    frame.assign(duration="1:soon").to_csv(path)
    with pytest.raises(bw.InputError, match="'1:soon' is not a duration"):
        bw.import_trials(path, minimize="value")


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_no_formula_appears_where_an_export_is_split_at_another_separator(suffix, tmp_path):
    texts = ["a;=1+1", "a, @b", "a\t+b", 'a;"=b', "a\n=b", "a;-b", ["-O2", "-g"], [1, -2.5e-07, -math.inf]]
    study = bw.Study({"x": bw.Float(0, 1)})
    for text in texts:
        study.add({"x": 0.5}, 1.0, 1.0, notes={"n;=1": text})
    path = bw.export_trials(study, tmp_path / f"a.{suffix}")
    for separator in ",;\t":
        cells = [cell.strip() for row in csv.reader(path.read_text().splitlines(), delimiter=separator) for cell in row]
        assert [cell for cell in cells if re.match(r"[=+@]|-(?!\d|Inf)", cell)] == []
    assert [trial.notes for trial in bw.import_trials(path).added] == [{"n;=1": text} for text in texts]


def test_a_whole_number_is_one_value_with_or_without_its_point(tmp_path):
    (path := tmp_path / "a.csv").write_text("n,y\n1,1\n1.0,2\n2.0,3\n2,4\n")
    assert repr(bw.import_trials(path, minimize="y").study.history.space.parameters["n"].values) == "[1, 2]"
    path.write_text("n,y\n1,1\n1.0,2\n0.5,3\n0.5,4\n")
    assert repr([trial.params["n"] for trial in bw.import_trials(path, minimize="y").added]) == "[1.0, 1.0, 0.5, 0.5]"
    for values, cell in (([1, "sqrt"], "1.0"), ([1.0, "sqrt"], "1"), ([1, 1.0], "1"), ([1, 1.0], "1.0")):
        path.write_text(f"n,y\n{cell},1\n")
        [trial] = bw.import_trials(path, bw.Study({"n": bw.Choice(values)}), minimize="y").added
        assert repr(trial.params["n"]) == (cell if values[1] == 1 else repr(values[0]))


@pytest.mark.parametrize("values", [[1, 2, 0.5], [1, 1.0, 0.5], [1, 1.0, "sqrt"], [1.0, None]])
def test_scikit_learns_whole_numbers_keep_their_type(values, tmp_path):
    columns = {"param_max_features": values, "params": [{"max_features": value} for value in values]}
    pd.DataFrame(columns | {"mean_fit_time": 1, "mean_test_score": 0.5}).to_csv(path := tmp_path / "cv.csv")
    imported = bw.import_trials(path)
    assert repr([trial.params["max_features"] for trial in imported.added]) == repr(values)
    assert bw.import_trials(path, imported.study).added == []


def test_outcomes_are_exported_as_measured_and_follow_a_changed_limit(tmp_path):
    study = bw.Study({"x": bw.Float(0, 1)}, constraints=["memory<=300"])
    for value, memory in ((1, 890), (2, None), (3, 250)):
        study.add({"x": value / 4}, value, 1.0, outcomes={"memory": memory}, constraints={"heat": -1})
    path = bw.export_trials(study, tmp_path / "a.csv")
    assert pd.read_csv(path)["outcome:memory"][0] == 890
    copy = bw.import_trials(path).study
    assert (facts(copy), copy.best.value) == (facts(study), 3)
    copy.configure(constraints=["memory<=900"])
    assert copy.best.value == 1
    copy.configure(constraints=[])
    assert [trial.constraints for trial in copy.trials] == [{"heat": -1}] * 3


def test_a_sheets_column_is_read_as_a_limited_outcome(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y,Memory (MB)\n0.1,1,890\n0.2,2,\n0.3,3,250\n")
    imported = bw.import_trials(path, bw.Study({"x": bw.Float(0, 1)}, constraints="memory<=300"), minimize="y")
    assert imported.study.best.outcomes == {"memory": 250}
    assert "1 result with no memory" in str(imported)


@pytest.mark.parametrize(("flag", "values"), [("--correct", [41.5, 77]), ("--no-correct", [41.5, 770, 77])])
def test_a_result_that_was_edited_after_its_import_needs_a_decision(flag, values, boxwise, tmp_path):
    (path := tmp_path / "screen.csv").write_text(SCREEN.replace("77", "770"))
    boxwise("import", "lab.db", path, "--maximize", "yield")
    path.write_text(SCREEN)
    code, _, error = boxwise("import", "lab.db", path)
    assert (code, "now has 77.0" in error, "where trial 4 has 770.0" in error) == (2, True, True)
    assert boxwise("import", "lab.db", path, flag)[0] == boxwise("import", "lab.db", path)[0] == 0
    with bw.load(tmp_path / "lab.db") as study:
        assert [trial.value for trial in study.trials if trial.value] == values
        path.write_text("base,temperature (C),yield\nDBU,20,43\n")  # another file's result is a replicate
        assert len(bw.import_trials(path, study).added) == 1


@pytest.mark.parametrize("options", [{"maximize": "purity"}, {"cost": "note:purity"}, {"ignore": "base"}])
def test_an_option_that_an_export_would_ignore_is_refused(options, tmp_path):
    study = bw.import_trials(screen(tmp_path / "screen.csv", purity=[90, 95, 99] * 4), maximize="yield").study
    with pytest.raises(bw.InputError, match="export of yield with fixed columns"):
        bw.import_trials(bw.export_trials(study, tmp_path / "a.csv"), **options)


@pytest.mark.parametrize("limits", [[], ["purity>=95"]])
@pytest.mark.parametrize(
    ("old", "new", "message", "costs", "purities"),
    [
        ("77,99,2.5", "77,99,25", "cost 25.0", [2.5, 2.5, 4, 4, 25], [90, 90, None, None, 99]),
        ("failed,,4", "failed,,1", "cost 1.0", [2.5, 2.5, 4, 1, 2.5], [90, 90, None, None, 99]),
        ("77,99", "77,89", "purity 89.0", [2.5, 2.5, 4, 4, 2.5], [90, 90, None, None, 89]),
        ("41.5,,4", "41.5,97,4", "purity 97.0", [2.5, 2.5, 4, 4, 2.5], [90, 90, 97, None, 99]),
        ("1,KOH,20,0,90", "1,KOH,20,0,9", "purity 9.0", [2.5, 2.5, 4, 4, 2.5], [90, 9, None, None, 99]),
    ],
)
def test_an_edit_to_only_a_cost_or_an_outcome_is_noticed(old, new, message, costs, purities, limits, tmp_path):
    (path := tmp_path / "screen.csv").write_text(SCREEN)
    study = bw.import_trials(path, maximize="yield", charge=True).study
    study.configure(constraints=limits)
    path.write_text(SCREEN.replace(old, new))
    with pytest.raises(bw.InputError, match=f"now has {message}"):
        bw.import_trials(path, study)
    assert bw.import_trials(path, study, correct=True).added == bw.import_trials(path, study).added == []
    assert ([trial.cost for trial in study.trials], study.spent) == (costs, sum(costs))
    assert [(trial.outcomes if limits else trial.notes).get("purity") for trial in study.trials] == purities


def test_a_run_that_is_corrected_to_killed_needs_a_decision_only_once(tmp_path):
    (path := tmp_path / "runs.csv").write_text(RUNS)
    study = bw.import_trials(path, minimize="loss").study
    path.write_text(RUNS.replace("finished", "killed"))
    assert bw.import_trials(path, study, correct=True).added == bw.import_trials(path, study).added == []
    assert study.trials[0].value is None


@pytest.mark.parametrize(
    ("text", "options", "keyword", "flag"),
    [
        (SCREEN, {}, "maximize=...", "--maximize"),
        (SCREEN, {"maximize": "yield"}, "charge=True", "--charge"),
        (SCREEN, {"maximize": "yield", "tab": "runs"}, "tab='runs'", "--tab runs"),
        (SCREEN.replace("3,DBU", "3,"), {"maximize": "yield"}, "ignore='Base'", "--ignore Base"),
        (RUNS.replace("KILLED", "odd"), {"minimize": "loss"}, "params='State'", "--param State"),
    ],
)
def test_messages_name_keywords_in_python_and_flags_in_a_command(text, options, keyword, flag, boxwise, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    _, out, error = boxwise("import", "lab.db", "a.csv", *(f"--{name}={value}" for name, value in options.items()))
    try:
        message = str(bw.import_trials("a.csv", **options))
    except bw.InputError as raised:
        message = str(raised)
    assert flag in out + error
    assert keyword in message
    assert "--" not in message


def test_an_imported_running_time_is_reported_with_its_unit(tmp_path):
    study = bw.Study({"x": bw.Float(0, 1)}, budget="1h")
    study.add({"x": 0.5}, 1.0, cost=12)
    assert "12s counts as spent" in str(bw.import_trials(bw.export_trials(study, tmp_path / "a.csv")))


def test_random_settings_need_a_decision_only_if_their_names_say_nothing(boxwise, tmp_path):
    columns = {"learning_rate": [i / 70 for i in range(12)], "HPLC area": range(12), "knob": range(12, 0, -1)}
    screen(tmp_path / "a.csv", **columns)
    error = boxwise("import", "lab.db", "a.csv", "--maximize", "yield")[2]
    assert "--ignore knob, or list the parameters with --param base --param 'T (C)' --param learning_rate" in error
    study = bw.import_trials("a.csv", maximize="yield", ignore="knob").study
    assert list(study.history.space.parameters) == ["base", "T (C)", "learning_rate"]


@pytest.mark.parametrize(
    ("header", "rows", "kept"),
    [
        ("SMILES,base", ["[OH-].[K+],KOH", "CC[O-],EtO"], ["base"]),
        ("ligand,angle", ["A,10", "B,20", "C,15"] * 2, ["ligand"]),
        ("base,solvent", ["KOH,DMF", "DBU,THF"] * 2, ["base", "solvent"]),  # two values may match by chance
        ("dose (min),dose (s)", ["1,61", "1,65", "2,120"], ["dose (s)"]),
        ("loading (Pd),loading (ligand)", ["1,2", "1,4", "2,2"], ["loading (Pd)", "loading (ligand)"]),
    ],
)
def test_columns_that_change_together_are_one_parameter(header, rows, kept, tmp_path):
    (path := tmp_path / "a.csv").write_text("\n".join([f"{header},y", *(f"{row},{i}" for i, row in enumerate(rows))]))
    imported = bw.import_trials(path, minimize="y")
    assert list(imported.study.best.params) == kept
    assert ("so they are one parameter" in str(imported)) == (len(kept) == 1)


FRONT = "n,accuracy,latency,accuracy SE\n1,0.7,2,0.01\n2,0.8,5,\n3,0.75,9,0.02\n4,0.9,,\n5,0.95,failed,\n"


def test_several_objectives_come_from_a_sheet_and_survive_an_export(boxwise, tmp_path):
    (tmp_path / "a.csv").write_text(FRONT)
    out = boxwise("import", "a.db", "a.csv", "--maximize", "accuracy", "--minimize", "latency")[1]
    assert "to maximize accuracy and minimize latency" in out
    with bw.load("a.db") as study:
        assert [trial.values for trial in study.best_trials] == [
            {"accuracy": 0.8, "latency": 5},
            {"accuracy": 0.7, "latency": 2},
        ]
        assert [(trial.state, trial.stderr) for trial in study.trials[::2]] == [
            ("complete", 0.01),
            ("complete", 0.02),
            ("failed", None),
        ]
        assert bw.import_trials("a.csv", study).added == []
        assert bw.import_trials("a.csv", study, objectives={"latency": "minimize", "accuracy": "maximize"}).added == []
        study.configure(thresholds={"latency": 4})
        copy = bw.import_trials(bw.export_trials(study, "b.csv")).study
        assert (facts(copy), copy.objectives, len(copy.best_trials)) == (facts(study), study.objectives, 1)
        with pytest.raises(bw.InputError, match="but the study is to maximize accuracy and minimize latency"):
            bw.import_trials("a.csv", study, maximize=["accuracy", "latency"])
    with pytest.raises(bw.InputError, match="but the study is to maximize accuracy;"):
        bw.import_trials("b.csv", bw.Study({"n": bw.Int(1, 5)}, direction="maximize", metric="accuracy"))


@pytest.mark.parametrize("name", ["trees", "neighbors"])
def test_a_sweep_of_a_common_size_raises_no_question(name, tmp_path):
    (tmp_path / "a.csv").write_text(f"{name},opt,acc\n10,a,0.81\n20,b,0.85\n30,a,0.9\n40,b,0.8\n")
    assert bw.import_trials(tmp_path / "a.csv", maximize="acc").study.best.params == {name: 30, "opt": "a"}


def test_an_export_keeps_the_standard_error_of_each_step(tmp_path):
    study = bw.Study({"x": bw.Float(0, 1)}, steps=3)
    study.tell(study.ask(), [bw.Result(0.9, cost=1, stderr=0.2), bw.Result(0.5, cost=1)], reached=2)
    restored = bw.import_trials(bw.export_trials(study, tmp_path / "trials.csv")).study
    assert restored.trials[0].step_stderrs == (0.2, None)
