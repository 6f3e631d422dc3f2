import csv
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

import boxwise as bw
from boxwise.lab.price_formula import PriceFormula

ANGLES = {"XPhos": 210, "SPhos": 204, "PPh3": 145}
RANGES = ["--maximize", "yield", "--param", "temperature=20..100:step=5", "--param", "ligand=XPhos,SPhos,PPh3"]
LISTED = ["--maximize", "yield", "--candidates", "candidates.csv"]


def read(name):
    with Path(name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write(name, rows, **dialect):
    with Path(name).open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def true_yield(row):
    return 90 - abs(float(row["temperature"]) - 70) / 2 - 20 * list(ANGLES).index(row["ligand"])


def candidates(**changes):
    rows = [
        {"ligand": name, "angle": angle, "temperature": t} for name, angle in ANGLES.items() for t in (30, 50, 70, 90)
    ]
    rows = [{"id": i, **row, "price": 1 + i / 4, "yield": true_yield(row), "exclude": ""} for i, row in enumerate(rows)]
    write("candidates.csv", [row | {name: change(row) for name, change in changes.items()} for row in rows])


class Lab:
    """Runs the two commands on one study, as a person would."""

    def __init__(self, boxwise):
        self._boxwise, self.output, self.sheet = boxwise, "", None

    def run(self, command, *flags, refused=False):
        code, out, error = self._boxwise(command, "lab.db", *flags)
        self.output = out + error
        assert code == (2 if refused else 0), self.output
        return self.output

    def suggest(self, *flags):
        self.run("suggest", *flags, "--seed", 0)
        self.sheet = self.output.split()[-1] if "boxwise record" in self.output else None
        return read(self.sheet) if self.sheet else []

    def record(self, rows, refused=False, **dialect):
        write(self.sheet, rows, **dialect)
        return self.run("record", self.sheet, refused=refused)

    def complete(self, rows):
        return self.record([row | {"yield": true_yield(row)} for row in rows])

    @property
    def study(self):
        with bw.load("lab.db") as study:
            return study


@pytest.fixture
def lab(boxwise):
    return Lab(boxwise)


def test_a_campaign_finds_the_best_within_its_budget(lab):
    rows = lab.suggest(*RANGES, "--price", "2 + temperature / 50", "--budget", 60, "--batch", 4, "--range", "0..100")
    assert (len(rows), rows[0]["predicted"]) == (4, "")
    paid, forecasts, advice = 0.0, [], []
    while rows:
        assert [float(row["price"]) for row in rows] == pytest.approx(
            [2 + int(row["temperature"]) / 50 for row in rows]
        )
        assert all(int(row["temperature"]) % 5 == 0 for row in rows)
        paid += sum(float(row["price"]) for row in rows)
        advice.append(lab.complete(rows))
        rows = lab.suggest()
        forecasts += [[float(row[f"predicted{end}"]) for end in (" low", "", " high")] for row in rows]
    assert "the budget of 60" in lab.output
    assert ["buys no experiment" in output for output in advice[-2:]] == [False, True]
    assert 57 < lab.study.spent == pytest.approx(paid)
    assert (paid <= 60, lab.study.best.value >= 87.5) == (True, True)
    assert forecasts
    assert all(0 <= low <= middle <= high <= 100 and low < high for low, middle, high in forecasts)


def test_the_worth_of_a_point_decides_when_to_stop(lab):
    lab.complete(lab.suggest(*RANGES, "--price", 10, "--batch", 12, "--worth", 1e6))
    assert ("Continue." in lab.output, "you said 1e+06" in lab.output) == (True, True)
    lab.run("suggest", "--batch", 0, "--worth", 0.001)
    assert "Stop" in lab.run("record", lab.sheet)
    assert (lab.suggest(), "--worth" in lab.output) == ([], True)


def test_a_target_that_is_reached_is_announced_at_once(lab):
    assert "has reached the target of 20" in lab.complete(lab.suggest(*RANGES, "--stopping", "target:value=20"))


def test_prices_can_be_seen_first_and_actual_costs_entered_later(lab):
    candidates()
    lab.run("suggest", *LISTED, "--prices", "prices.csv")
    assert [float(row["price"]) for row in read("prices.csv")] == [1 + i / 4 for i in range(12)]
    assert lab.study.trials == []
    rows = [row | {"yield": 5} for row in lab.suggest()]
    lab.record(rows)
    rest = sum(float(row["price"]) for row in rows[1:])
    assert "cost from" in lab.record([rows[0] | {"actual cost": "$7.50"}, *rows[1:]])
    assert "is not read" in lab.record([rows[0] | {"price": 99}, *rows[1:]])
    assert lab.study.spent == 7.5 + rest


def test_unknown_prices_are_learned_and_never_replaced_by_the_clock(lab):
    rows = [row | {"yield": true_yield(row)} for row in lab.suggest(*RANGES, "--price", "unknown")]
    assert "row 2, column 'actual cost'" in lab.record(rows, refused=True)
    lab.record([row | {"actual cost": 3} for row in rows])
    assert (lab.study.spent, float(lab.suggest()[0]["price"])) == (15, pytest.approx(3, rel=0.5))


@pytest.mark.parametrize("buy", ["ligand=XPhos:100,sphos:40,PPh3:7", "stock.csv"])
def test_a_reagent_is_paid_for_once(buy, lab):
    write("stock.csv", [{"Ligand": name, "Price": price} for name, price in zip(ANGLES, (100, 40, 7), strict=True)])
    rows = lab.suggest(*RANGES, "--price", 1, "--buy", buy, "--fix", "ligand=SPhos", "--batch", 3)
    assert ([row["price"] for row in rows], "SPhos for 40" in lab.output) == (["41", "1", "1"], True)
    lab.complete(rows[::-1])
    assert [trial.cost for trial in lab.study.trials] == [41, 1, 1]
    assert [row["price"] for row in lab.suggest("--fix", "ligand=SPhos")] == ["1"] * 3
    assert "To buy" not in lab.output


def test_the_cost_of_the_product_is_an_outcome_and_is_never_charged(lab):
    candidates(cost=lambda row: 1000 + row["id"])
    assert "cannot be both" in lab.run("suggest", "--minimize", "cost", *LISTED[2:], "--price", "cost", refused=True)
    rows = lab.suggest("--minimize", "cost", *LISTED[2:])
    lab.record([row | {"cost": 500 + i} for i, row in enumerate(rows)])
    assert (lab.study.best.value, lab.study.spent) == (500, sum(float(row["price"]) for row in rows))


def test_a_parameter_cannot_be_fixed_at_two_values(lab):
    flags = ["--fix", "ligand=XPhos", "--fix", "Ligand=SPhos"]
    assert "--fix is given twice for 'ligand'" in lab.run("suggest", *RANGES, *flags, refused=True)


def test_a_batch_shares_a_parameter(lab):
    for flags in ([*RANGES, "--same", "Temperature", "--batch", 3], [], []):
        rows = lab.suggest(*flags)
        assert (len(rows), len({row["temperature"] for row in rows})) == (3, 1)
        lab.complete(rows)


def test_candidates_have_descriptors_and_exclusions_and_hide_their_outcome(lab):
    candidates(exclude=lambda row: "x" * (row["ligand"] == "XPhos"), price=lambda row: "" if row["id"] < 4 else 1)
    rows = lab.suggest(*LISTED, "--batch", 20)
    assert list(lab.study.history.space.parameters) == ["ligand", "angle", "temperature"]
    assert (len(rows), {row["ligand"] for row in rows}, {row["yield"] for row in rows}) == (8, {"SPhos", "PPh3"}, {""})
    lab.complete(rows)
    assert (lab.suggest(), "every point has been tried" in lab.output) == ([], True)
    candidates()
    assert {row["ligand"] for row in lab.suggest("--candidates", "candidates.csv")} == {"XPhos"}


def test_candidates_that_are_only_described_keep_their_names(lab):
    write(
        "candidates.csv", [{"compound no": f"0{i}", "name": f"C{i}", "logP": i / 3, "mass": i % 4} for i in range(12)]
    )
    rows = lab.suggest(*LISTED, "--batch", 1)
    assert list(lab.study.history.space.parameters) == ["logP", "mass"]
    assert rows[0]["compound no"][1:] == rows[0]["name"][1:] != "11"
    lab.record([rows[0] | {"name": "C11", "yield": 1}])
    assert lab.study.best.params == {"compound no": "011", "name": "C11", "logP": 11 / 3, "mass": 3}
    write("old.csv", [{"name": "C0", "yield": 2}])
    lab.run("import", "old.csv")
    assert lab.study.best.row == 0


def test_a_parameter_can_be_added_later(lab):
    lab.complete(lab.suggest(*RANGES))
    assert ":default=VALUE" in lab.run("suggest", "--param", "solvent=THF,DMF", refused=True)
    assert "solvent" in lab.suggest("--param", "solvent=THF,DMF:default=THF")[0]
    assert lab.study.best.params["solvent"] == "THF"


def test_blank_failed_skipped_and_zero_differ(lab):
    rows = lab.suggest(*RANGES, "--price", 2)
    results = ["", "FAILED", "skipped", "0", "12,5"]
    lab.record([row | {"yield": result} for row, result in zip(rows, results, strict=True)], delimiter=";")
    expected = [("pending", None), ("failed", None), ("lost", None), ("complete", 0), ("complete", 12.5)]
    assert ([(trial.state, trial.value) for trial in lab.study.trials], lab.study.spent) == (expected, 6)
    lab.record([row | {"yield": result} for row, result in zip(rows, ["1", "2", "3", "failed", ""], strict=True)])
    assert ([trial.value for trial in lab.study.trials], lab.study.spent) == ([1, 2, 3, None, 12.5], 10)


def test_replicates_and_added_rows_count_once_however_the_sheet_is_sorted(lab):
    rows = [row | {"yield": 10 + i} for i, row in enumerate(lab.suggest(*RANGES, "--batch", 2))]
    rows += [rows[0], rows[0] | {"yield": 30}, {"id": "", "ligand": "pph3", "temperature": 33, "yield": 40}]
    lab.record(rows)
    assert "0 new results, 5 unchanged" in lab.record(rows[::-1])
    rows[3]["yield"], rows[4]["temperature"] = 31, 34
    assert "2 corrected" in lab.record(rows[::-1])
    trials = lab.study.trials
    assert (sorted(trial.value for trial in trials), lab.study.spent) == ([10, 10, 11, 31, 40], 5)
    assert [trial.params == trials[0].params for trial in trials].count(True) == 3
    assert lab.study.best.params == {"temperature": 34, "ligand": "PPh3"}


def test_what_really_ran_is_recorded_without_widening_the_search(lab):
    candidates()
    rows = [row | {"yield": 1} for row in lab.suggest(*LISTED, "--fix", "ligand=XPhos", "--batch", 2)]
    space = lab.study.history.space.to_json()
    rows = [rows[0] | {"ligand": "PPh3", "temperature": 90}, rows[1] | {"temperature": 97.5}]
    assert "temperature=97.5 instead of" in lab.record(rows)
    assert "2 unchanged" in lab.record(rows)
    swapped, hot = lab.study.trials
    assert (swapped.params["angle"], swapped.params["candidate id"], swapped.cost) == (145, "11", 3.75)
    assert (hot.params["temperature"], hot.cost) == (97.5, float(rows[1]["price"]))
    assert lab.study.history.space.to_json() == space
    assert "temperature from 90 to 30" in lab.record([rows[0] | {"temperature": 30}])
    assert lab.study.trials[0].cost == 3


def test_asking_twice_gives_the_same_batch_and_leaves_what_was_typed(lab):
    rows = lab.suggest(*RANGES, "--price", 2, "--budget", "$100")
    write(first := lab.sheet, typed := [rows[0] | {"yield": "55"}, *rows[1:]])
    assert lab.suggest() == lab.suggest("-o", first) == typed
    assert lab.suggest("-o", "copy.csv") == rows
    assert lab.study.history.available == pytest.approx(90)
    assert "exists" in lab.run("suggest", "--more", "-o", first, refused=True)
    assert (len(lab.study.trials), read(first)) == (5, typed)
    assert not {row["id"] for row in lab.suggest("--more")} & {row["id"] for row in rows}
    assert lab.sheet == "lab-batch-2.csv"


def test_a_workbook_that_was_sorted_annotated_and_left_open(lab):
    lab.run("suggest", *RANGES[:4], "--param", "ligand==A1,+B", "-o", "plate.xlsx")
    book = openpyxl.load_workbook("plate.xlsx")
    header, *rows = ([cell.value for cell in row] for row in book.active.iter_rows())
    assert {cell.data_type for cell in book.active["C"]} == {"s"}
    tab = book.create_sheet("results", 0)
    tab.append(["Plate 1"])
    tab.append([*(name.upper() for name in header), "who"])
    for i, row in reversed(list(enumerate(rows))):
        tab.append([*row[:3], i / 10, *row[4:], "night shift", "cloudy"])
        tab.cell(tab.max_row, 4).number_format = "0%"
    del book["boxwise"]
    book.save("plate.xlsx")
    Path("~$plate.xlsx").touch()
    assert "seems to be open" in lab.run("record", "plate.xlsx")
    assert [trial.value for trial in lab.study.trials] == [0, 10, 20, 30, 40]
    assert list(lab.study.best.notes.values()) == ["night shift", "cloudy"]
    assert "lab-batch-1.xlsx" in lab.run("suggest")


def test_a_locked_sheet_loses_nothing(lab, monkeypatch):
    def locked(*_, **__):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr("boxwise.sheets.writing.write_atomically", locked)
        assert "The batch is kept" in lab.run("suggest", *RANGES, refused=True)
    assert len(lab.suggest()) == len(lab.study.trials) == 5
    monkeypatch.setattr(Path, "read_bytes", locked)
    assert "close it in Excel" in lab.run("record", lab.sheet, refused=True)


def test_limits_on_other_outcomes_decide_the_best(lab):
    rows = lab.suggest(*RANGES, "--limit", "purity>=95", "--batch", 3)
    rows = [row | {"yield": y, "purity": p} for row, (y, p) in zip(rows, [(90, 80), (70, ""), (50, 95)], strict=True)]
    assert "has no purity" in lab.record(rows)
    assert lab.study.best.value == 50
    lab.record([rows[1] | {"purity": "99%"}])
    assert lab.study.best.value == 70
    lab.run("suggest", "--limit", "purity >= 75", "--batch", 0)
    assert lab.study.best.value == 90


def test_limits_are_the_studys_constraints_on_outcomes_as_measured(lab):
    rows = lab.suggest(*RANGES, "--limit", "purity>=95%", "--limit", "mass/temperature<=1", "--batch", 1)
    lab.record([rows[0] | {"purity": 90}])
    lab.record([rows[0] | {"yield": 5, "mass/temperature": 0.5}])
    assert lab.study.history.settings.constraints == ["purity >= 95", "mass/temperature <= 1"]
    assert (lab.study.trials[0].outcomes, lab.study.best) == ({"purity": 90, "mass/temperature": 0.5}, None)
    lab.run("suggest", "--limit", "none", "--batch", 0)
    assert "purity from 90 to 97" in lab.record([rows[0] | {"yield": 5, "purity": 97}])
    lab.run("suggest", "--limit", "Purity>=96", "--batch", 0)
    assert lab.study.best.constraints == {"purity": -1}


def test_a_limit_does_not_take_a_parameter_out_of_the_candidates(lab):
    candidates()
    assert "only on the parameters" in lab.run("suggest", *LISTED, "--limit", "temperature<=50", refused=True)
    candidates(residue=lambda row: row["id"] / 10)
    assert {row["residue"] for row in lab.suggest(*LISTED, "--limit", "residue<=200")} == {""}
    assert "only on the parameters" in lab.run("suggest", *LISTED, "--limit", "angle<=200", refused=True)


@pytest.mark.parametrize("source", ["file", "export", "export into a campaign"])
def test_a_campaign_from_0_2_0_follows_a_changed_limit(source, lab):
    """Its yields are 90, 70, 50 and 95, at purities of 80, 96, 99 and none. Its limit went from 99 to 95."""
    old = Path(__file__).parents[1] / "campaigns"
    if source == "file":
        with closing(sqlite3.connect("lab.db")) as connection:
            connection.executescript((old / "0.2.0.sql").read_text())
    else:
        if source != "export":
            lab.run("suggest", *RANGES[:4], "--limit", "purity>=95", "--batch", 0)
        lab.run("import", old / "0.2.0.csv")
    assert lab.study.best.value == 70
    assert "purity" in lab.suggest("--batch", 1)[0]
    assert (lab.study.best.value, lab.study.spent) == (70, 4)
    assert [trial.outcomes.get("purity") for trial in lab.study.trials[:4]] == [80, 96, 99, None]
    for limit, best in (("purity>=75", 90), ("purity>=99", 50), ("none", 95)):
        lab.run("suggest", "--limit", limit, "--batch", 0)
        assert lab.study.best.value == best


def test_formulas_with_no_saved_value_are_refused_as_exclusions_results_and_costs(lab):
    book = openpyxl.Workbook()
    for row in (["temperature", "exclude"], [30, "no"], [50, '=IF(A3>40,"yes","no")']):
        book.active.append(row)
    book.save("candidates.xlsx")
    assert "has no saved value" in lab.run("suggest", *LISTED[:3], "candidates.xlsx", refused=True)
    lab.run("suggest", *RANGES, "--price", 9, "-o", "plate.xlsx")
    for result, cost in (("=40+2", None), (42, "=900+9")):
        book = openpyxl.load_workbook("plate.xlsx")
        book.active["D2"], book.active["E2"] = result, cost
        book.save("plate.xlsx")
        assert "has no saved value" in lab.run("record", "plate.xlsx", refused=True)


def test_a_choice_that_hides_a_formula_stays_text_and_is_recorded(lab):
    write("candidates.csv", [{"base;=2": name, "price": 1} for name in ("a;=1+1", "b")])
    rows = lab.suggest(*LISTED)
    assert ";=" not in Path(lab.sheet).read_text(encoding="utf-8")
    assert "Changed" not in lab.record([row | {"yield": 1} for row in rows])
    assert ("no column" in lab.output, {trial.params["base;=2"] for trial in lab.study.trials}) == (
        False,
        {"a;=1+1", "b"},
    )


def test_a_name_that_the_terminal_cannot_show_is_escaped(python, monkeypatch, tmp_path):
    write(tmp_path / "candidates.csv", [{"solvent": name} for name in ("\u00e9ther", "THF")])
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = python("-m", "boxwise", "suggest", "lab.db", *LISTED, "--batch", 0)
    assert (done.returncode, "\\xe9ther" in done.stdout) == (0, True)


def test_accents_in_flags_survive_an_ascii_locale(python, monkeypatch, tmp_path):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    done = python("-m", "boxwise", "suggest", "lab.db", *RANGES[:2], "--param", "base=\u00e9,b", "-o", "\u00e9.csv")
    assert "record lab.db '\u00e9.csv'" in done.stdout
    assert {row["base"] for row in read(tmp_path / "\u00e9.csv")} == {"\u00e9", "b"}


def test_a_total_is_not_a_candidate(lab):
    rows = [{"pool": name, "price": 2} for name in ("max", "min", "mean")]
    write("candidates.csv", [*rows, {"pool": "Total", "price": 6}])
    assert "row 5: it is a total or average" in lab.run("suggest", *LISTED, refused=True)
    write("candidates.csv", rows)
    assert len(lab.suggest(*LISTED)) == 3


def test_a_result_stays_the_best_when_its_row_is_excluded(lab):
    candidates()
    lab.complete(lab.suggest(*LISTED, "--fix", "ligand=XPhos"))
    candidates(exclude=lambda row: "x" * (row["ligand"] == "XPhos"))
    lab.run("suggest", *LISTED, "--batch", 0)
    assert lab.study.best.value == 90


def test_a_better_result_outside_a_narrowed_range_is_named(lab):
    lab.record([row | {"yield": 77} for row in lab.suggest(*RANGES, "--fix", "temperature=90", "--batch", 1)])
    output = lab.record([row | {"yield": 5} for row in lab.suggest("--param", "temperature=20..50:step=5")])
    assert ("yield 5 in" in output, "77 in trial 0, from before the space changed" in output) == (True, True)


def test_earlier_results_warm_start_a_campaign(lab):
    write(
        "old.csv",
        [{"ligand": name, "temperature": t, "yield": t / 2, "purity": 130 - t} for name in ANGLES for t in (30, 50)],
    )
    lab.run("import", "old.csv", "--maximize", "yield")
    candidates()
    rows = lab.suggest(*LISTED, "--limit", "purity>=90", "--batch", 20)
    assert (len(rows), {row["temperature"] for row in rows}, rows[0]["predicted"] != "") == (6, {"70", "90"}, True)
    assert (lab.study.spent, lab.study.best.value) == (0, 15)
    write("more.csv", [{"ligand": "SPhos", "temperature": 30, "yield": 16, "purity": 91}])
    lab.run("import", "more.csv", "--charge")
    assert (lab.study.spent, lab.study.best.params["angle"], lab.study.best.value) == (2, 204, 16)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"yield": "<5"}, "row 4, column 'yield': '<5' is not a result"),
        ({"ligand": "XPhoss"}, "did you mean 'XPhos'?"),
        ({"temperature": "warm"}, "row 4, column 'temperature': 'warm' is not a number"),
        ({"id": "aaa-2"}, "not an id of this study"),
        ({"actual cost": "-1"}, "row 4, column 'actual cost'"),
    ],
)
def test_one_bad_row_is_named_and_none_is_recorded(change, message, lab):
    rows = [row | {"yield": 1} for row in lab.suggest(*RANGES, "--price", 1)]
    assert message in lab.record([*rows[:2], rows[2] | change, *rows[3:]], refused=True)
    assert len(lab.study.history.pending) == 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "no such study yet"),
        ([*RANGES, "--price", "temprature * 2"], "did you mean 'temperature'?"),
        ([*RANGES, "--price", "if(ligand = 'Xphos', 5, 1)"], "did you mean 'XPhos'?"),
        ([*RANGES, "--price", "50 - temperature"], "must be 0 or more"),
        ([*RANGES, "--price", "1", "--buy", "ligand=BINAP:3"], "no experiment has ligand='BINAP'"),
        ([*RANGES, "--limit", "purity"], "--limit: constraint is 'purity'; write NAME<=NUMBER"),
        ([*RANGES, "--limit", "Temperature<=80"], "depends only on the parameters"),
        ([*RANGES, "--param", "a=0..9", "--param", "b=0..9", "--limit", "a+b<=10"], "depends only on the parameters"),
        ([*RANGES, "--param", "acid_eq (mol)=0..9", "--limit", "max(2 acid eq, temperature/1e2)<=3"], "only on the"),
        ([*RANGES, "--limit", "yield>=50"], "for other outcomes"),
        ([*RANGES, "--threshold", "yield>=50"], "two or more objectives"),
        ([*RANGES, "--same", "plate"], "not a parameter"),
        ([*RANGES, "--worth", "0"], "above 0"),
        ([*RANGES, "-o", "batch.pdf"], ".xlsx"),
    ],
)
def test_a_mistake_in_the_setup_leaves_no_study(flags, message, lab, tmp_path):
    assert message in lab.run("suggest", *flags, refused=True)
    assert list(tmp_path.iterdir()) == []


def test_a_record_that_is_cut_short_leaves_the_space_as_it_was(lab, monkeypatch):
    rows, seen = lab.suggest(*RANGES), []
    space, tell = lab.study.history.space.to_json(), bw.Study.tell

    def watched(study, *arguments, **options):
        seen.append(lab.study.history.space.to_json())  # as the next process would find it after a kill
        return tell(study, *arguments, **options)

    monkeypatch.setattr(bw.Study, "tell", watched)
    lab.record([row | {"yield": 5, "temperature": 150} for row in rows])
    assert (seen, lab.study.trials[0].params["temperature"]) == ([space] * 5, 150)


def test_two_waiting_batches_are_not_written_again(lab, tmp_path):
    lab.suggest(*RANGES)
    lab.suggest("--more")
    assert lab.run("suggest").count("has some") == 2
    assert len(list(tmp_path.glob("lab-batch-*"))) == 2


def test_a_batch_is_recorded_and_not_imported(lab):
    lab.complete(lab.suggest(*RANGES, "--price", "temperature / 10"))
    write("filled.csv", [row | {"yield": true_yield(row)} for row in lab.suggest()])
    assert "boxwise record" in lab.run("import", "filled.csv", refused=True)
    assert len(lab.study.trials) == 10
    elsewhere = bw.import_trials("filled.csv", maximize="yield").study
    assert list(elsewhere.history.space.parameters) == ["temperature", "ligand"]
    assert [trial.cost for trial in elsewhere.trials] == [float(row["price"]) for row in read("filled.csv")]


def test_an_added_row_counts_once_after_other_rows_are_deleted(lab):
    rows = [row | {"yield": 10} for row in lab.suggest(*RANGES)]
    own = {"temperature": 20, "ligand": "PPh3", "yield": 0}
    lab.record([*rows, own])
    assert "added" not in lab.record([*rows[1:-1], own])
    assert "1 added" in lab.record([*rows, {"temperature": 100, "ligand": "SPhos", "yield": 0}])
    assert [trial.params["ligand"] for trial in lab.study.trials[5:]] == ["PPh3", "SPhos"]


def test_an_empty_cell_undoes_nothing_and_hides_no_correction(lab):
    rows = [row | {"yield": 50, "purity": 99} for row in lab.suggest(*RANGES, "--price", 1, "--limit", "purity>=95")]
    lab.record([rows[0] | {"temperature": 33}, *rows[1:]])
    lab.record(
        [rows[0] | {"temperature": ""}, rows[1] | {"yield": "", "actual cost": 9}, rows[2] | {"purity": "failed"}]
    )
    first, second, third = lab.study.trials[:3]
    assert (first.params["temperature"], second.value, second.cost, third.feasible) == (33, 50, 9, False)
    assert "no column for temperature, ligand" in lab.record([{"id": rows[0]["id"], "yield": 51}])
    assert (lab.study.trials[0].params["temperature"], lab.study.trials[0].value) == (33, 51)


@pytest.mark.parametrize(
    ("yields", "message"), [(["850", "62"], "850 is far outside 0 to 100"), (["0.62", "85%"], "write 62% or 0.62%")]
)
def test_a_result_on_another_scale_is_refused(yields, message, lab):
    rows = lab.suggest(*RANGES, "--range", "0..100", "--batch", 2)
    assert message in lab.record([row | {"yield": y} for row, y in zip(rows, yields, strict=True)], refused=True)
    assert "2 new results" in lab.record([rows[0] | {"yield": 103}, rows[1] | {"yield": "0.5%"}])


def test_status_knows_the_price_formula_and_the_worth(lab):
    rows = lab.suggest(*RANGES, "--price", "3", "--batch", 12, "--worth", "$20")
    assert "10 would cost about 30\n" in lab.run("status")
    [line] = [line for line in lab.complete(rows).splitlines() if line.startswith("Break-even")]
    assert line.endswith("you said 20")
    assert line in lab.run("status")


def test_a_formula_does_arithmetic_and_nothing_else():
    columns = {"Time (h)": None, "lambda": None, "base": ["a=b", "KOH"]}
    formula = PriceFormula(
        "=2^3 + {time (h)} * LAMBDA + IF(base = 'a=b', max(1, sqrt(time)), 1e2) + (lambda >= 3)", columns
    )
    assert formula({"Time (h)": 9, "lambda": 3, "base": "a=b"}) == 8 + 27 + math.sqrt(9) + 1
    assert formula({"Time (h)": 9, "base": "KOH"}) == 108
    for text in [
        "__import__('os')",
        "base.upper",
        "[1][0]",
        "9^9^9^9",
        "base * 9999999999",
        "(" * 900,
        "1/0",
        "f'{1}'",
    ]:
        with pytest.raises(bw.InputError, match="the price"):
            PriceFormula(text, columns)({"base": "KOH"})


def test_a_campaign_on_ranges_repeats_nothing_unless_it_is_asked_to(lab):
    lab.suggest(*RANGES)
    assert lab.study.history.settings.replicates is False
    lab.suggest("--replicates")
    lab.suggest()
    assert lab.study.history.settings.replicates is True
