import json
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest

import boxwise as bw
from boxwise.cli.syntax import parse_parameter
from boxwise.programs.arguments import CommandLine
from boxwise.study.registry import REGISTRY

PYTHON = [sys.executable, "-S", "-c"]
BOWL = [*PYTHON, "import sys; print('loss:', (float(sys.argv[1]) - 0.3) ** 2, 'cost=2')", "{x}"]
GOAL = ["--minimize", "loss", "--param", "x=0.0..1.0"]
FLAGS = [*GOAL, "--budget", "30", "--seed", "0"]
FILE = f"""
command = {json.dumps(BOWL)}
minimize = "loss"
budget = 30
seed = 0

[params]
x = "0.0..1.0"
"""


def test_run_then_status_then_a_larger_budget(boxwise):
    code, summary, progress = boxwise("run", *FLAGS, "--storage", "tune.db", "--", *BOWL)
    assert code == 0
    assert "trial 0" in progress
    assert "the budget of 30 is spent" in summary
    assert boxwise("status", "tune.db")[1].startswith(summary)
    status = json.loads(boxwise("status", "tune.db", "--json")[1])
    assert status["best"]["params"]["x"] == pytest.approx(0.3, abs=0.01)
    assert (status["spent"], status["trials"]["complete"], status["stop_kind"]) == (30, 15, "budget")
    _, out, err = boxwise("run", *GOAL, "--budget", "36", "--storage", "tune.db", "--json", "--quiet", "--", *BOWL)
    assert (json.loads(out)["trials"]["complete"], err) == (18, "")


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace("minimize", "Minimize").replace("[params]", "[PARAMS]").replace("= 30", '= "30"'),
        FILE.replace('"0.0..1.0"', "{ low = 0, High = 1.0 }").replace("seed", "n-trials = 99\nseed"),
    ],
)
def test_a_file_gives_the_same_run_as_flags(text, boxwise, tmp_path):
    (tmp_path / "tune.toml").write_bytes(text.encode())
    from_file = json.loads(boxwise("run", "tune.toml", "--json", "--budget", "14")[1])
    from_flags = json.loads(boxwise("run", *GOAL, "--seed", 0, "--json", "--budget", "14", "--", *BOWL)[1])
    assert (from_file["best"], from_file["spent"]) == (from_flags["best"], 14)


def test_paths_in_a_file_are_relative_to_it(boxwise, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "train.py").write_text("import sys; print('acc=' + sys.argv[1])")
    command = json.dumps([sys.executable, "train.py", "{n}"])
    (folder / "tune.toml").write_text(f'command = {command}\nmaximize = "acc"\nstorage = "a.db"\nparams.n = [1, 3]')
    assert boxwise("run", "project/tune.toml")[0] == 0
    assert bw.load(folder / "a.db").best.value == 3


def test_values_reach_the_program_as_text_and_no_shell(boxwise, tmp_path):
    value = "a b; touch hacked $(touch hacked) {x} 'q'"
    code = "import sys; open('seen', 'w').write(sys.argv[1]); print('loss=1')"
    assert boxwise("run", "--minimize", "loss", "--param", f"x={value}", "--", *PYTHON, code, "{x}")[0] == 0
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("seen", value)]


def test_an_inactive_parameter_drops_its_flag():
    words = [sys.executable, "--a", "{a}", "--b", "{b}", "--fast", "--c={c}", "{other}", "${a}"]
    command = CommandLine(words, {name: [] for name in "abc"})
    assert command.fill({"a": True})[1:] == ["--a", "true", "--fast", "{other}", "${a}"]
    assert command.fill({"b": 1e-05, "c": "x"})[1:6] == ["--b", "1e-05", "--fast", "--c=x", "{other}"]


@pytest.mark.parametrize(
    ("text", "parameter"),
    [
        ("1e-5..1e-1:log", bw.Float(1e-5, 0.1, log=True)),
        (" 2 .. 12 : Cheap = 2", bw.Int(2, 12, cheap=2)),
        ("-3..-1", bw.Int(-3, -1)),
        ("1..8:default=4", bw.Int(1, 8, default=4)),
        ("0..1:step=0.1", bw.Float(0, 1, step=0.1)),
        ("0..0.99:when=opt=sgd,rms", bw.Float(0, 0.99, when={"opt": ["sgd", "rms"]})),
        ("adam, sgd", bw.Choice(["adam", "sgd"])),
        ("64,16,32", bw.Ordinal([16, 32, 64])),
        ("3.11,3.9,3.10", bw.Ordinal(["3.10", 3.11, 3.9])),
        ("3,1,2:choice", bw.Choice([3, 1, 2])),
        ("small,large:ordinal", bw.Ordinal(["small", "large"])),
        ("../a.csv,../b.csv", bw.Choice(["../a.csv", "../b.csv"])),
        ("cuda:0,cuda:1,007,inf", bw.Choice(["cuda:0", "cuda:1", "007", "inf"])),
    ],
)
def test_parameter_syntax(text, parameter):
    assert parse_parameter(text) == parameter


def assert_one_line(result, message):
    code, out, err = result
    assert (code != 0, out) == (True, "")
    assert re.fullmatch(rf"boxwise: .*{re.escape(message)}.*\n", err), err


def printing(text):
    return [*PYTHON, f"print({text!r})", "{x}"]


@pytest.mark.parametrize(
    ("flags", "command", "message"),
    [
        (["--budget", "soon"], BOWL, "budget is 'soon'"),
        (["--seed", "x"], BOWL, "--seed"),
        (["--budgte", "3"], BOWL, "--budget"),
        (["--maximize", "Loss"], BOWL, "the objective Loss is given twice"),
        (["--threshold", "loss<=1"], BOWL, "thresholds needs two or more objectives"),
        (["--budget", "10m", "--budget=500"], BOWL, "--budget is given 2 times; keep one"),
        (["--replicates", "--no-replicates"], BOWL, "--replicates is given 2 times"),
        (["--constraint", "memory=3"], BOWL, "write NAME<=NUMBER"),
        (["--old-constraint", "memory<=3"], BOWL, "which no stored result has"),
        (["--param", "y"], BOWL, "write NAME=VALUES"),
        (["--param", "x=1..2"], BOWL, "given twice"),
        (["--param", "y=5..1"], BOWL, "parameter 'y': Int(5, 1) has low above high"),
        (["--param", "y=0..1"], BOWL, "write 0,1 or 0.0..1.0"),
        (["--param", "y=0,1..0,5"], BOWL, "decimal point"),
        (["--param", "y=1...5"], BOWL, "not a range"),
        (["--param", "y=0.1-0.5"], BOWL, "neither a range nor a list"),
        (["--param", "y=[1,2]"], BOWL, "brackets"),
        (["--param", "y=1..9:lgo"], BOWL, "no option 'lgo'"),
        (["--param", "y=1,9:lgo"], BOWL, "no option 'lgo'"),
        (["--policy", "kg", "--model", "forest"], BOWL, "needs covariances"),
        (["--param", "y=a,,b"], BOWL, "empty value"),
        (["--param", "y=1..9"], BOWL, "never uses the parameter 'y'"),
        (["--storage", "missing/tune.db"], BOWL, "there is no folder"),
        ([], [], "no program to run"),
        ([], ["no-such-program", "{x}"], "cannot run 'no-such-program'"),
        ([], ["missing.toml"], "cannot read missing.toml"),
        ([], printing("hello"), "print a line such as loss=0.123"),
        ([], printing("val_loss=1 acc=2"), "use one of 'val_loss', 'acc'"),
        ([], printing("loss=0,5"), "with a decimal point"),
        ([], printing("loss=nan"), "its value was nan"),
        ([], [*PYTHON, "print('loss=1'); 1 / 0", "{x}"], "exited with code 1: ZeroDivisionError"),
    ],
)
def test_mistakes_get_one_line(flags, command, message, boxwise):
    assert_one_line(boxwise("run", *GOAL, "--n-trials", 15, "--quiet", *flags, "--", *command), message)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILE.replace("= 30", "= 10m").encode(), "line 4"),
        (FILE.replace("budget", "budgit").encode(), "did you mean 'budget'?"),
        (FILE.replace("seed = 0", "seed = [0]").encode(), "seed"),
        (FILE.replace('"0.0..1.0"', "{ low = 0.0 }").encode(), "give either low and high"),
        (FILE.replace('"0.0..1.0"', '{ low = 1, high = 9, log = "no" }').encode(), "log is 'no'"),
        ((FILE + "n_trials = 3").encode(), "above [params]"),
        (FILE.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_mistakes_in_a_file_get_one_line(content, message, boxwise, tmp_path):
    (tmp_path / "tune.toml").write_bytes(content)
    assert_one_line(boxwise("run", "tune.toml"), message)


def test_status_of_no_study(boxwise, tmp_path):
    assert_one_line(boxwise("status", "tune.db"), "there is no file tune.db")
    (tmp_path / "tune.toml").write_text(FILE)
    assert_one_line(boxwise("status", "tune.toml"), "not a database")


def test_a_bad_printed_cost_keeps_the_value(boxwise, db):
    code, _, err = boxwise("run", *FLAGS, "--storage", db, "--", *printing("loss=4 cost=-1"))
    assert (code, bw.load(db).best.value) == (2, 4)
    assert "the cost of trial 0 is -1" in err


def test_a_study_is_not_resumed_under_another_metric(boxwise, db):
    boxwise("run", *FLAGS, "--n-trials", 1, "--storage", db, "--", *BOWL)
    resumed = boxwise("run", "--minimize", "acc", "--param", "x=0.0..1.0", "--storage", db, "--", *BOWL)
    assert_one_line(resumed, "results are for 'loss'")


def once(boxwise, db, *flags, command):
    return boxwise("run", *GOAL, "--n-trials", 1, "--storage", db, *flags, "--", *command)


def test_a_study_is_not_resumed_with_another_program_unless_the_user_says_so(boxwise, db):
    assert once(boxwise, db, command=printing("lsos=1"))[0] != 0  # no result, so it may be replaced
    assert once(boxwise, db, command=[*BOWL, "--api-key", "hunter2"])[0] == 0
    assert once(boxwise, db, command=[*BOWL, "--api-key", "hunter3"])[0] == 0
    assert b"hunter" not in db.read_bytes()
    assert_one_line(once(boxwise, db, command=BOWL), "--api-key ***`; keep the stored setting, or start a new study")
    assert_one_line(once(boxwise, db, "--cost-name", "usd", command=[*BOWL, "--api-key", "hunter2"]), "--comparable")
    assert once(boxwise, db, "--name", "other", command=BOWL)[0] == 0
    assert once(boxwise, db, "--comparable", command=BOWL)[0] == once(boxwise, db, command=BOWL)[0] == 0
    assert bw.load(db, "default").status()["trials"]["complete"] == 4


@pytest.mark.parametrize(("before", "code"), [([], 0), (["--depth", "4"], 0), (["--depth", "5"], 2)])
def test_a_new_parameter_with_its_default_makes_no_new_program(before, code, boxwise, db):
    once(boxwise, db, command=[*BOWL, *before])
    for _ in range(2):
        assert once(boxwise, db, "--param", "depth=1..8:default=4", command=[*BOWL, "--depth", "{depth}"])[0] == code


def test_constraints_are_kept_changed_and_removed_on_resuming(boxwise, db):
    command = [*PYTHON, "import sys; print(f'loss=-{sys.argv[1]} memory={sys.argv[1]} cost=1')", "{m}"]
    flags = ["--minimize", "loss", "--param", "m=200,890,950", "--storage", db, "--json"]
    for limit, best in [("memory<=900", 890), ("memory<=300", 200), (None, 200), ("none", 950)]:
        out = boxwise("run", *flags, *(["--constraint", limit] if limit else []), "--", *command)[1]
        assert json.loads(out)["best"]["outcomes"] == {"memory": best}


def test_an_excess_over_a_limit_that_was_not_stored_is_not_taken_to_meet_a_new_one(boxwise, db):
    with bw.Study({"x": bw.Float(0.0, 1.0)}, storage=db) as study:  # as 0.2.0 ran with memory<=900
        for value, memory in enumerate([950, 890, 250]):
            study.add({"x": value / 10}, value, cost=1, constraints={"memory": memory - 900})
    command = printing("loss=9 memory=100 cost=1")
    assert_one_line(once(boxwise, db, command=command), "a constraint on memory, whose limit was not stored")
    _, out, err = once(boxwise, db, "--constraint", "memory<=300", command=command)
    assert "Best observed    9 in trial 3" in out
    assert "3 results with no measured memory" in out
    assert "--old-constraint" in err
    _, out, err = once(boxwise, db, "--old-constraint", "memory<=900", command=command)
    assert "--old-constraint" not in err
    assert (bw.load(db).best.number, bw.load(db).best.outcomes) == (2, {"memory": 250})


@pytest.mark.parametrize(
    ("line", "flags", "wanted"),
    [("", [], False), ("", ["--finish-running"], True), ("finish_running = true", [], True)],
)
def test_finish_running_reaches_the_search(line, flags, wanted, boxwise, tmp_path, monkeypatch):
    given = {}
    monkeypatch.setattr(bw.Study, "optimize", lambda *_, **options: given.update(options))
    (tmp_path / "tune.toml").write_text(line + FILE)
    assert boxwise("run", "tune.toml", *flags)[0] == 0
    assert given["finish_running"] is wanted


@pytest.mark.parametrize(
    ("flags", "output", "spent"),
    [([], "time cost: 12ms", 0), ([], '{"cost": null}', 0), (["--cost-name", "usd"], "cost=9 usd=7", 7)],
)
def test_only_a_real_cost_is_taken_for_one(flags, output, spent, boxwise):
    out = boxwise("run", *FLAGS, *flags, "--n-trials", 1, "--json", "--", *printing(f"loss=1\n{output}"))[1]
    assert spent <= json.loads(out)["spent"] < spent + 2


@pytest.mark.parametrize("policy", REGISTRY["policy"])
def test_every_policy_runs_from_the_command_line(policy, boxwise, db):
    fidelity = ["--fidelity", "n=3"] if policy in ("mf-mes", "boca") else []
    steps = ["--steps", 2] if policy == "asha" else []
    flags = ["--param", "n=1..3", "--policy", policy, *fidelity, *steps, "--n-trials", 9, "--storage", db]
    assert boxwise("run", *FLAGS, *flags, "--", *BOWL, "{n}")[0] == 0
    assert policy in {trial.origin for trial in bw.load(db).trials}


def test_other_parts_from_the_command_line(boxwise, db):
    boxwise("run", *FLAGS, "--n-trials", 3, "--storage", "old.db", "--", *BOWL)
    flags = ["--model", "ensemble:members=8", "--cost-model", "linear", "--cost-prior", "old.db", "--storage", db]
    out = boxwise("run", *FLAGS, *flags, "--stopping", "gss", "--stopping", "target:value=0.01", "--", *BOWL)[1]
    assert "reached the target of 0.01" in out
    assert bw.load(db).trials[0].expected_cost == pytest.approx(2, rel=0.5)


def test_a_metric_on_standard_error_is_found(boxwise):
    code = "import logging; logging.warning('loss: 7')"
    assert "7 in trial 0" in boxwise("run", *FLAGS, "--n-trials", 1, "--", *PYTHON, code, "{x}")[1]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_program_and_prints_the_best_so_far(stop, tmp_path, db):
    code = """if True:
        import os, pathlib, time
        if os.path.exists("ran"):
            pathlib.Path("pid.new").write_text(str(os.getpid()))
            os.rename("pid.new", "pid")
            time.sleep(60)
        open("ran", "w")
        print("loss=5")"""
    command = [sys.executable, "-m", "boxwise", "run", *FLAGS, "--storage", db, "--", *PYTHON, code, "{x}"]

    def restore_ctrl_c():  # a shell's background job, such as a CI run, starts with it ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, preexec_fn=restore_ctrl_c) as tuner:
        while not (tmp_path / "pid").exists() and tuner.poll() is None:
            time.sleep(0.02)
        tuner.send_signal(stop)
        summary = tuner.communicate()[0]
    assert tuner.returncode == 130
    assert "5 in trial 0" in summary
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
    assert [trial.state for trial in bw.load(db).trials] == ["complete", "lost"]


def test_a_misspelt_constraint_is_not_kept(boxwise, db):
    program = printing("loss=1 mem=30")
    assert once(boxwise, db, "--constraint", "mem<=40", command=program)[0] == 0
    code, _, err = once(boxwise, db, "--constraint", "memory<=40", command=program)
    assert code == 2
    assert "The new limits were not kept; the study has mem <= 40" in err
    assert bw.load(db).best.value == 1
    assert once(boxwise, db, command=program)[0] == 0
    code, _, err = once(boxwise, db, "--comparable", command=printing("loss=1"))
    assert "remove it with --constraint none" in err
    assert bw.load(db).history.settings.constraints == ["mem <= 40"]
