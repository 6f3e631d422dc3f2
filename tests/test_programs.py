"""`boxwise run` with workers, limits, steps and a great deal of output."""

import json
import sys
import time
from collections import Counter

import psutil
import pytest
from test_pausing import ONE, STEPS, assert_true_curves, one_run, pausing_at
from waiting import is_gone, marks, run_clock_only_while, until

import boxwise as bw
from boxwise.cli import streams
from boxwise.cli.output import Constraint, counter_in
from boxwise.cli.program import Program
from boxwise.running import processes

PYTHON = [sys.executable, "-S", "-c"]
FLAGS = ["--minimize", "loss", "--seed", "0", "--storage", "tune.db"]

# It waits after each epoch for as long as a decision may take, unless it is quick.
TRAINING = """
import os, sys, time
x, state, style = float(sys.argv[1]), sys.argv[2] + "/state", sys.argv[3]
done = int(open(state).read()) if os.path.exists(state) and style != "forgetful" else 0
for step in range(done + 1, 13):
    counter = "" if style == "uncounted" else f"epoch {step - 1}/11"
    print(counter, f"loss={x + 1 / step} cost=1")
    if style != "sparing" or step % 3 == 0:
        open(state, "w").write(str(step))
    if style != "quick" and step == 4 and not os.path.exists("stopped"):
        open("stopped", "w")
        time.sleep(600)
"""


def test_workers_get_their_gpus_and_a_hung_program_is_timed_out(boxwise, tmp_path, db, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    code = """if True:
        import glob, os, sys, time
        open("saw-{BOXWISE_SLOT}:{CUDA_VISIBLE_DEVICES}".format(**os.environ), "w")
        open(f"pid-{os.getpid()}", "w")
        while len(glob.glob("saw-*")) < 2 or sys.argv[1] == "2":
            time.sleep(0.01)
        print("loss=" + sys.argv[1])"""
    command = json.dumps([*PYTHON, code, "{x}"])
    (tmp_path / "tune.toml").write_text(f'command = {command}\ngpus = "0+1, 2"\ntimeout = "1s"\nparams.x = [1, 2, 3]')
    run_clock_only_while(lambda: sorted(map(is_gone, marks(tmp_path, "pid"))) == [0, 1, 1], processes, monkeypatch)
    assert boxwise("run", "tune.toml", *FLAGS, "--workers", 2, "--deadline", "1h")[0] == 0
    assert marks(tmp_path, "saw") == ["0:0,1", "1:2"]
    assert {trial.params["x"]: trial.timed_out for trial in bw.load(db).trials} == {1: False, 2: True, 3: False}
    until(lambda: all(map(is_gone, marks(tmp_path, "pid"))))


def test_a_flood_of_output_is_logged_in_part_and_never_held(boxwise, db):
    code = """if True:
        import os, sys, psutil
        print("first words", flush=True)
        for ending in (b"\\n", b""):
            for _ in range(150):
                os.write(1, (b"z" * 99 + ending) * 10_000)
        print(" loss=" + str(psutil.Process().parent().memory_info().rss))
        print("a warning", file=sys.stderr)"""
    assert boxwise("run", *FLAGS, "--param", "x=1", "--", sys.executable, "-c", code, "{x}")[0] == 0
    study = bw.load(db)
    assert study.best.value < 100e6
    log = (study.folder(0) / "stdout.log").read_text()
    assert (log[:11], log.split()[-1]) == ("first words", f"loss={study.best.value:.0f}")
    assert 2 * streams.KEPT < len(log) < 2 * streams.KEPT + 100
    assert "bytes are left out" in log
    assert {path.name for path in study.folder(0).iterdir()} == {"stdout.log", "stderr.log"}


def test_a_program_that_prints_without_end_is_refused(monkeypatch):
    monkeypatch.setattr(streams, "MOST_OUTPUT", 10**6)
    with pytest.raises(bw.TrialError, match=r"printed over 0\.001 GB"):
        Program([*PYTHON, "while True: print('y' * 999)", "{x}"], "loss", "cost", ["x"], None)({"x": 1})


def test_a_helper_that_keeps_the_pipe_open_is_not_waited_for_nor_left_behind(boxwise, tmp_path):
    code = "import subprocess as s; open(f'pid-{s.Popen([\"sleep\", \"600\"]).pid}', 'w'); print('loss=3', end='')"
    assert "3 in trial 0" in boxwise("run", *FLAGS, "--param", "x=1", "--", *PYTHON, code, "{x}")[1]
    until(lambda: is_gone(*marks(tmp_path, "pid")))


def test_printed_constraints_decide_the_best(boxwise, db):
    code = "import sys; x = int(sys.argv[1]); print(f'loss={-x}'); print(f'size: {10 * x}', 'acc=0.9', file=sys.stderr)"
    limits = ["--constraint", "size <= 20", "--constraint", "ACC>=0.5"]
    assert boxwise("run", *FLAGS, "--param", "x=1..3", *limits, "--", *PYTHON, code, "{x}")[0] == 0
    best = bw.load(db).best
    assert (best.params, best.constraints) == ({"x": 2}, {"size": 0, "ACC": pytest.approx(-0.4)})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--constraint", "size"], "write NAME<=NUMBER"),
        (["--constraint", "size<=3"], "printed no size=NUMBER"),
        (["--steps", "epocs"], "steps is 'epocs'"),
        (["--steps", "0"], "steps is 0"),
        (["--steps", "x"], "steps names 'x'"),
        (["--workers", "0"], "workers is 0"),
        (["--timeout", "10x"], "timeout is '10x'"),
    ],
)
def test_mistakes_get_one_line(flags, message, boxwise):
    code, _, err = boxwise(
        "run", *FLAGS, "--quiet", "--param", "x=0,1", *flags, "--", *PYTHON, "print('loss=1')", "{x}"
    )
    assert (code, err.count("\n")) == (2, 1)
    assert message in err


@pytest.mark.parametrize(
    ("style", "spent"), [("careful", STEPS), ("sparing", STEPS + 1), ("forgetful", STEPS + 4), ("uncounted", STEPS + 4)]
)
def test_a_stopped_program_goes_on_from_the_step_that_it_prints(style, spent, tmp_path, monkeypatch):
    program = Program([*PYTHON, TRAINING, "{x}", "{checkpoint}", style], "loss", "cost", ["x"], tmp_path)
    study = one_run(4)
    extend = study.extend
    monkeypatch.setattr(study, "extend", lambda number: None if study.spent == 4 else extend(number))
    study.optimize(program, progress=False)
    assert_true_curves(study)
    assert study.spent == spent


def test_a_program_is_not_stopped_in_the_middle_of_a_save_and_its_last_steps_are_kept(tmp_path, monkeypatch):
    code = """if True:
        import os, sys, time
        state = sys.argv[2] + "/state"
        done = int(open(state).read()) if os.path.exists(state) else 0
        for step in range(done + 1, 1001):
            with open(state, "w") as file:
                print(f"epoch={step} loss={1 / step} cost=1")
                time.sleep(0.02 * (not done))
                file.write(str(step))
            time.sleep(0.02 * (not done))"""
    study, asked = pausing_at(bw.Study(ONE, steps=1000, budget=9999), 2, 1000), []
    extend = study.extend
    monkeypatch.setattr(study, "extend", lambda number: extend(number) if asked else asked.append(number))
    study.optimize(Program([*PYTHON, code, "{x}", "{checkpoint}"], "loss", "cost", ["x"], tmp_path), progress=False)
    assert (study.best.curve, study.spent) == (tuple(1 / step for step in range(1, 1001)), 1000)
    assert len(study.best.spells) >= 3


@pytest.mark.parametrize("last", [1, 5, STEPS])
def test_a_program_that_ends_while_it_is_being_dropped_keeps_its_result(last, tmp_path, monkeypatch):
    code = f"""if True:
        import os, time
        for step in range(1, {last} + 1):
            print(f"loss={{1 / step}} cost=1")
            while not os.path.exists("go"):
                time.sleep(0.01)
        open(f"pid-{{os.getpid()}}", "w")"""

    def drop(number):
        (tmp_path / "go").touch()
        until(lambda: any(not psutil.pid_exists(int(pid)) for pid in marks(tmp_path, "pid")))
        time.sleep(0.1)

    monkeypatch.setattr(study := one_run(1), "extend", drop)
    study.optimize(Program([*PYTHON, code, "{x}"], "loss", "cost", ["x"], tmp_path), progress=False)
    assert (study.best.value, study.spent) == (1 / last, last)


def test_steps_that_a_quick_program_has_already_run_are_kept(boxwise, db):
    command = [*PYTHON, TRAINING, "{x}", "{checkpoint}", "quick"]
    assert boxwise("run", *FLAGS, "--param", "x=0.0..1.0", "--steps", STEPS, "--budget", 60, "--", *command)[0] == 0
    for trial in bw.load(db).trials:
        assert all(value in (None, trial.params["x"] + 1 / step) for step, value in enumerate(trial.curve, 1))
    assert bw.load(db).best


def test_a_misspelt_constraint_ends_a_search_with_steps_at_its_first_full_run(tmp_path):
    code = """if True:
        import os, time
        for step in range(1, 13):
            print(f"loss={1 / step} cost=1 size=3")
            while not os.path.exists("go"):
                time.sleep(0.01)"""
    program = Program([*PYTHON, code, "{x}"], "loss", "cost", ["x"], tmp_path, [Constraint("sise", 1, 5)])
    study = one_run(1)
    extend = study.extend
    study.extend = lambda number: (tmp_path / "go").touch() or extend(number)
    with pytest.raises(bw.InputError, match=r"no sise=NUMBER.*'size'"):
        study.optimize(program, progress=False)


def test_lines_past_the_last_step_are_charged_and_pointed_out(boxwise, db):
    command = [*PYTHON, "for step in range(1, 9): print(f'loss={-step} cost=2')", "{x}"]
    _, _, err = boxwise("run", *FLAGS, "--param", "x=1", "--steps", 1, "--budget", 99, "--", *command)
    assert (bw.load(db).best.value, bw.load(db).spent) == (-8, 16)
    assert "prints loss more often than its 1 steps" in err


def test_ctrl_c_before_any_run_has_finished_prints_the_partial_result(boxwise, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(bw.Study, "extend", interrupt)
    command = [*PYTHON, "import time; print('loss=7 cost=1'); time.sleep(600)", "{x}"]
    code, out, _ = boxwise("run", *FLAGS, "--param", "x=1..9", "--steps", 6, "--budget", 99, "--", *command)
    assert (code, "7 in trial 0 after step 1" in out) == (130, True)


@pytest.mark.slow
def test_poor_runs_of_a_program_are_stopped(boxwise, db, tmp_path):
    code = """if True:
        import os, sys, time
        open(f"pid-{os.getpid()}", "w")
        for epoch in range(1, int(sys.argv[2]) + 1):
            time.sleep(0.04)
            print(f"loss={float(sys.argv[1]) + 1 / epoch} cost=1")"""
    flags = ["--param", "x=0.0..1.0", "--param", "epochs=20,24", "--steps", "epochs", "--budget", 150, "--workers", 2]
    assert boxwise("run", *FLAGS, *flags, "--", *PYTHON, code, "{x}", "{epochs}")[0] == 0
    study = bw.load(db)
    assert Counter(trial.state for trial in study.trials)["paused"] >= 4
    assert len(study.best.curve) == study.best.params["epochs"]
    assert all(map(is_gone, marks(tmp_path, "pid")))


@pytest.mark.parametrize(
    ("line", "counter"),
    [
        ("Epoch 3/10 - loss: 0.5", ("epoch", 3)),
        ('{"step": 300, "epoch": 2.0, "loss": 1}', ("epoch", 2)),
        ("epoch=2.5 step=250 loss=1", ("step", 250)),
        ("Epoch [7/9] loss=1", ("epoch", 7)),
        ("steps=9 epoch_time=3 12ms/step 4 loss=1", None),
    ],
)
def test_counters_as_programs_print_them(line, counter):
    assert counter_in(line) == counter
