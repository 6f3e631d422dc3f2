"""`boxwise run` with workers, limits, steps and a great deal of output."""

import json
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import boxwise as bw
from boxwise.execution.pools import process
from boxwise.programs import streams
from boxwise.programs.exits import is_own_early_stop
from boxwise.programs.inputs import ProgramInputs
from boxwise.programs.launch import ProgramRun
from boxwise.programs.output import OutputNames, counter_in
from boxwise.programs.program import Program
from tests.execution.test_pausing import ONE, STEPS, assert_true_curves, one_run, pausing_at
from tests.waiting import is_gone, marks, run_clock_only_while, until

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


def program_of(command, cost_name, folder):
    return Program(ProgramInputs(command, {"x": bw.Float(0, 1)}, folder), ["loss"], cost_name)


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
    run_clock_only_while(lambda: sorted(map(is_gone, marks(tmp_path, "pid"))) == [0, 1, 1], process, monkeypatch)
    assert boxwise("run", "tune.toml", *FLAGS, "--workers", 2, "--deadline", "1h")[0] == 0
    assert marks(tmp_path, "saw") == ["0:0,1", "1:2"]
    assert {trial.params["x"]: trial.timed_out for trial in bw.load(db).trials} == {1: False, 2: True, 3: False}
    until(lambda: all(map(is_gone, marks(tmp_path, "pid"))))


def test_a_flood_of_output_is_logged_in_part_and_not_kept_in_memory(boxwise, db):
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
    assert 2 * streams.MAX_KEPT_BYTES < len(log) < 2 * streams.MAX_KEPT_BYTES + 100
    assert "bytes are left out" in log
    assert {path.name for path in study.folder(0).iterdir()} == {"stdout.log", "stderr.log"}


def test_a_program_that_prints_without_end_is_refused(monkeypatch):
    monkeypatch.setattr(streams, "MAX_OUTPUT_BYTES", 10**6)
    with pytest.raises(bw.TrialError, match=r"printed over 0\.001 GB"):
        program_of([*PYTHON, "while True: print('y' * 999)", "{x}"], "cost", None)({"x": 1})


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
    assert best.outcomes == {"size": 20, "ACC": 0.9}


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
    program = program_of([*PYTHON, TRAINING, "{x}", "{checkpoint}", style], "cost", tmp_path)
    study = one_run(4)
    extend = study.extend
    monkeypatch.setattr(study, "extend", lambda number: None if study.spent == 4 else extend(number))
    study.optimize(program, progress=False)
    assert_true_curves(study)
    assert study.spent == spent


def test_an_objective_that_is_printed_only_on_a_fresh_start_survives_a_resume(tmp_path, monkeypatch):
    code = TRAINING.replace("for step in", "done or print('size=7')\nfor step in")
    inputs = ProgramInputs([*PYTHON, code, "{x}", "{checkpoint}", "careful"], ONE, tmp_path)
    study = one_run(4, objectives={"loss": "minimize", "size": "minimize"})
    extend = study.extend
    monkeypatch.setattr(study, "extend", lambda number: None if study.spent == 4 else extend(number))
    study.optimize(Program(inputs, ["loss", "size"], "cost"), progress=False)
    assert (study.spent, study.best.values["size"]) == (STEPS, 7)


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
    study.optimize(program_of([*PYTHON, code, "{x}", "{checkpoint}"], "cost", tmp_path), progress=False)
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
    study.optimize(program_of([*PYTHON, code, "{x}"], "cost", tmp_path), progress=False)
    assert (study.best.value, study.spent) == (1 / last, last)


def test_steps_that_a_quick_program_has_already_run_are_kept(boxwise, db):
    command = [*PYTHON, TRAINING, "{x}", "{checkpoint}", "quick"]
    assert boxwise("run", *FLAGS, "--param", "x=0.0..1.0", "--steps", STEPS, "--budget", 60, "--", *command)[0] == 0
    for trial in bw.load(db).trials:
        assert all(value in (None, trial.params["x"] + 1 / step) for step, value in enumerate(trial.curve, 1))
    assert bw.load(db).best


def test_a_misspelled_constraint_ends_a_search_with_steps_at_its_first_full_run(tmp_path):
    code = """if True:
        import os, time
        for step in range(1, 13):
            print(f"loss={1 / step} cost=1 size=3")
            while not os.path.exists("go"):
                time.sleep(0.01)"""
    program = program_of([*PYTHON, code, "{x}"], "cost", tmp_path)
    program.configure(["sise"])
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


def printing(*outputs):
    """Trial n prints the nth text."""
    return [*PYTHON, f"import os; print({outputs!r}[int(os.environ['BOXWISE_TRIAL'])])", "{x}"]


def run_printing(boxwise, *outputs, flags=()):
    return boxwise("run", *FLAGS, "--param", "x=1..9", "--n-trials", len(outputs), *flags, "--", *printing(*outputs))


def test_a_stored_constraint_is_still_measured_when_the_flag_is_left_out(boxwise, db):
    command = [*FLAGS, "--param", "x=1..9", "--n-trials", 1, "--", *printing("loss=2 size=5", "loss=1 size=50")]
    boxwise("run", "--constraint", "size<=9", *command)
    boxwise("run", *command)
    assert [trial.outcomes for trial in bw.load(db).trials] == [{"size": 5}, {"size": 50}]
    assert bw.load(db).best.value == 2


def test_the_validation_loss_is_read_and_the_user_is_told(boxwise, db):
    _, _, err = run_printing(boxwise, "val loss: 0.50, train loss: 0.01")
    assert bw.load(db).best.value == 0.5
    assert "reads 'val loss' and not 'train loss'" in err


@pytest.mark.parametrize(
    ("outputs", "flags", "message"),
    [
        (["policy loss: 1, value loss: 2"], [], "both policy loss=1 and value loss=2"),
        (["loss: 900 ms", "loss: 1.2 s"], [], "loss=1.2 s, but earlier trials printed loss in ms"),
        (["loss: 900", "loss: 1.2k"], [], "loss=1.2k, but earlier trials printed loss with no unit"),
        (["train loss: 0.1", "val loss: 0.5"], [], "earlier trials printed only 'train loss'"),
        (["loss=7 mem=900 MB", "loss=3 mem=1.2 GB"], ["--constraint", "mem<=950"], "in mb. Its loss was 3"),
        (["step loss: 1\nval loss: 2\n" * 4], ["--steps", 4, "--budget", "1h"], "both step loss=1 and val loss=2"),
    ],
)
def test_ambiguous_values_end_the_search_and_are_quoted(outputs, flags, message, boxwise):
    code, _, err = run_printing(boxwise, *outputs, flags=flags)
    assert code == 2
    assert message in err


def test_a_logged_validation_loss_outranks_a_printed_training_loss(boxwise, db):
    code = "import logging; logging.warning('val loss: 0.5'); print('train loss: 0.01')"
    boxwise("run", *FLAGS, "--param", "x=1", "--", *PYTHON, code, "{x}")
    assert bw.load(db).best.value == 0.5


def test_a_run_that_never_got_to_validation_is_not_the_best(boxwise, db):
    run_printing(boxwise, "train loss: 0.1\nval loss: 0.5", "train loss: 0.01")
    first, second = bw.load(db).trials
    assert (first.value, second.state) == (0.5, "failed")
    assert "train loss=0.01, but not 'val loss'" in second.error


@pytest.mark.parametrize(
    "step",
    [
        "train loss: 0.01 cost=2\nval loss: {0}\n",
        "val loss: {0}, train loss: 0.01, cost=2\nbest val loss: 0.1\n",
        "100%|###| 9/9 [00:01<00:00, 8.1it/s, loss=0.01]\nloss={0} cost=2\n",
    ],
)
def test_steps_follow_one_label(step, boxwise, db):
    run_printing(boxwise, "".join(map(step.format, [5, 4, 3])), flags=["--steps", 3, "--budget", 99])
    assert (bw.load(db).best.curve, bw.load(db).spent) == ((5, 4, 3), 6)


def test_steps_of_training_loss_may_close_with_a_validation_loss(boxwise, db):
    run_printing(boxwise, "train loss: 3\ntrain loss: 2\nval loss: 7", flags=["--steps", 2, "--budget", "1h"])
    assert bw.load(db).best.curve == (3, 7)


@pytest.mark.parametrize(
    ("flags", "output", "charged"),
    [
        (["--budget", "1h"], "Iteration 100 | Cost: 0.0003", None),
        (["--budget", "1h"], "time cost: 12 ms", None),
        (["--budget", 99], "time cost: 12 ms", None),
        (["--budget", 99], "Iteration 100 | Cost: 0.0003", None),
        (["--budget", 99], "cost=5\nIteration 100 | Cost: 0.0003", 5),
        (["--budget", 99], "epoch 9, loss: 0.123, cost: 4.5", 4.5),
        (["--budget", 99, "--cost-name", "cost"], "epoch=9 cost=4", 4),
        (["--budget", 99], "cost: 4.5 USD", 4.5),
        (["--budget", 99], "cost=1e-3", 0.001),
        (["--budget", "1h", "--cost-name", "cost"], "cost=7", 7),
        (["--budget", "1h", "--cost-name", "cost"], "time cost: 12 ms", 0.012),
        (["--budget", "1h", "--cost-name", "took"], "took: 1 min 30 s", 90),
    ],
)
def test_a_printed_cost_is_charged_only_in_the_unit_of_the_budget(flags, output, charged, boxwise, db):
    run_printing(boxwise, f"{output}\nloss=1", flags=flags)
    [trial] = bw.load(db).trials
    assert (trial.cost if trial.cost_source == "reported" else None) == charged


# The first `stops` starts end after epoch 3, once boxwise has had a look at the program.
ENDS_EARLY = """
import os, signal, sys, time
how, stops, words = sys.argv[2], int(sys.argv[3]), sys.argv[4]
def leave(*_):
    print(words)
    sys.exit(143 if how == "143" else 0)
if how != "no handler":
    signal.signal(signal.SIGTERM, leave)
with open("starts", "a") as starts:
    starts.write("x")
for epoch in range(1, 13):
    print(f"epoch={epoch} loss={1 / epoch} cost=1")
    if epoch == 3 and os.path.getsize("starts") <= stops:
        while not os.path.exists("seen"):
            time.sleep(0.01)
        leave() if how == "no handler" else os.kill(os.getpid(), signal.SIGTERM)
"""


@pytest.mark.parametrize(
    ("how", "stops", "words", "steps", "starts"),
    [
        ("handler", 1, "", STEPS, 2),
        ("handler", 1, "early stopping counter: 1 of 5", STEPS, 2),
        ("143", 1, "", STEPS, 2),
        ("handler", 9, "Received SIGTERM: 15", None, 2),
        ("handler", 9, "Epoch 3: early stopping", 3, 1),
        ("handler", 9, "", 3, 2),
        pytest.param("no handler", 9, "", 3, 1, marks=pytest.mark.skipif(not psutil.LINUX, reason="needs /proc")),
    ],
)
def test_an_early_exit_is_complete_only_if_it_was_the_programs_own(how, stops, words, steps, starts, tmp_path):
    program = program_of([*PYTHON, ENDS_EARLY, "{x}", how, str(stops), words], None, tmp_path)
    study = one_run(1)
    extend = study.extend
    study.extend = lambda number: (tmp_path / "seen").touch() or extend(number)
    with suppress(bw.NoSuccessError):
        study.optimize(program, progress=False)
    assert (study.best and len(study.best.curve), len((tmp_path / "starts").read_text())) == (steps, starts)


def test_once_a_program_is_known_to_stop_early_a_flat_curve_is_accepted(tmp_path):
    def is_accepted(trial, values):
        (tmp_path / trial).mkdir(exist_ok=True)
        return is_own_early_stop(values, tmp_path / trial)

    level, falling = [3, 1, 2], [3, 2, 1]
    verdicts = [is_accepted("0", level), is_accepted("0", level), is_accepted("1", level), is_accepted("2", falling)]
    assert verdicts == [False, True, True, False]


def test_without_steps_a_program_that_says_it_was_interrupted_runs_again(boxwise, db):
    command = printing("loss=1\nDetected KeyboardInterrupt, shutting down", "loss=2")
    boxwise("run", *FLAGS, "--param", "x=1", "--", *command)
    assert [(trial.state, trial.value) for trial in bw.load(db).trials] == [("lost", None), ("complete", 2)]


DETACHING = """
import subprocess, sys, time
helper = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True, stdout=s.DEVNULL).pid)"
open(f"pid-{int(subprocess.check_output([sys.executable, '-S', '-c', helper]))}", "w")
"""


@pytest.mark.parametrize("ending", ["sys.exit(1)", "print('loss=1'); time.sleep(600)"])
def test_a_detached_helper_ends_with_a_program_that_crashes_or_is_stopped(ending, tmp_path):
    command = [*PYTHON, DETACHING + ending]
    with ProgramRun(command, tmp_path, {"PYTHONUNBUFFERED": "1"}, tmp_path, OutputNames("loss", None), 5) as launch:
        next(launch.metric_lines(), None)
    [pid] = marks(tmp_path, "pid")
    until(lambda: is_gone(pid))


@pytest.mark.parametrize(
    "words",
    ["'refused: ' + sys.argv[3]", "'refused: ' + os.environ['SERVICE_TOKEN']", "'password=' + 'hunter2' * 60"],
)
def test_secrets_in_a_programs_last_output_are_not_stored(words, boxwise, db, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2-from-the-environment")
    Path("fail.py").write_text(f"import os, sys; sys.exit({words})")
    boxwise("run", *FLAGS, "--param", "x=1", "--", sys.executable, "-S", "fail.py", "{x}", "--api-key", "hunter2-flag")
    assert bw.load(db).trials[0].error.endswith("***")
    assert not any(b"hunter2" in path.read_bytes() for path in Path().glob("tune.db*") if path.is_file())


def test_a_detached_helper_does_not_outlive_the_timeout(boxwise, tmp_path, db, monkeypatch):
    run_clock_only_while(lambda: marks(tmp_path, "pid"), process, monkeypatch)
    boxwise("run", *FLAGS, "--param", "x=1", "--timeout", "0.1s", "--", *PYTHON, DETACHING + "time.sleep(600)", "{x}")
    assert bw.load(db).trials[0].timed_out
    [pid] = marks(tmp_path, "pid")
    until(lambda: is_gone(pid))


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("steps", [[], ["--steps", 5]])
def test_a_time_budget_ends_running_programs(workers, steps, boxwise, tmp_path, db):
    code = r"""if True:
        import os, time
        open(f"pid-{os.getpid()}", "w")
        lines = [f"epoch={step} loss={1 / step}\nIteration {step} | Cost: 0.0003\n" for step in range(1, 6)]
        is_quick = os.environ["BOXWISE_TRIAL"] == "0"
        os.write(1, "".join(lines if is_quick else lines[:2]).encode())
        time.sleep(0 if is_quick else 600)"""
    flags = ["--param", "x=0.0..1.0", "--budget", "4s", "--workers", workers, *steps]
    assert boxwise("run", *FLAGS, *flags, "--", *PYTHON, code, "{x}")[0] == 0
    study = bw.load(db)
    assert (study.best.number, study.history.stop_reason.kind) == (0, "budget")
    assert 4 <= study.spent < 6  # a loaded machine may be late
    assert {trial.state for trial in study.trials[1:]} <= {"paused", "lost"}
    if steps:
        assert (study.trials[1].state, study.trials[1].curve) == ("paused", (1, 0.5))
    until(lambda: all(map(is_gone, marks(tmp_path, "pid"))))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["loss=0.5 stderr=0.03"], 0.03),
        (['{"loss": 0.5, "loss_stderr": 0.03}'], 0.03),
        (["loss=0.5", "loss_stderr: 0.03"], 0.03),
        (["val loss=0.5 stderr=0.03", "train loss=0.1 stderr=0.9"], 0.03),
        (["loss=0.9 stderr=0.03", "loss=0.5"], None),
        (["loss=0.5", "Popen(stderr=-1)"], None),
    ],
)
@pytest.mark.parametrize("steps", [None, 5])
def test_a_program_can_print_its_standard_error(lines, expected, steps):
    program = program_of([*PYTHON, "import sys; print(*sys.argv[2:], sep='\\n')", "{x}", *lines], None, None)
    best = bw.minimize(program, {"x": bw.Int(0, 1)}, n_trials=1, steps=steps, progress=False).best
    assert (best.value, best.stderr) == (0.5, expected)
