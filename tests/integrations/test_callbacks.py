"""Each BoxwiseCallback on its real framework. A curve is compared with that of the same training outside a study."""

import multiprocessing
import pickle
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module

import numpy as np
import pytest

import boxwise as bw
from tests.execution.test_pausing import ONE, QUIET, pausing_at
from tests.integrations import training
from tests.integrations.training import FRAMEWORKS, STEPS, X, Y
from tests.waiting import marks, until

pytestmark = pytest.mark.slow
each_framework = pytest.mark.parametrize("name", FRAMEWORKS)


@pytest.fixture(autouse=True)
def _local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # the loopback


def callback(name, metric=None, **options):
    return import_module(f"boxwise.integrations.{name}").BoxwiseCallback(metric or FRAMEWORKS[name].metric, **options)


def fit(name, params, metric=None, **options):
    return FRAMEWORKS[name].fit(params, callback(name, metric), **options)


def objective(name, **options):
    def train(params):
        fit(name, params, **options)

    return train


def pausing(*values, steps=STEPS, **settings):
    """A study that runs these values of x, and pauses each after steps 2 and 4."""
    study = bw.Study({"x": bw.Ordinal(values)}, steps=steps, seed=0, **settings)
    return pausing_at(study, 2, 4, steps)


def take_turns(study, train, **options):
    """Every run starts before any is resumed."""
    ask = study.ask
    study.ask = lambda **how: ask(**how | {"resume": False}) or ask(**how)
    return study.optimize(train, progress=False, **options)


@each_framework
def test_runs_that_take_turns_train_as_they_do_alone(name):
    study = take_turns(pausing(0.2, 0.3, 0.4), objective(name))
    assert len(study.trials) == 3
    assert study.best.spells[1].started > study.trials[2].started
    assert len(study.best.curve) == STEPS
    for trial in study.trials:
        assert trial.curve == pytest.approx(fit(name, trial.params)[: len(trial.curve)])


@each_framework
def test_a_run_that_moves_resumes_from_the_framework_s_checkpoint(name):
    with ThreadPoolExecutor(1) as pool:
        best = pausing(0.3).optimize(objective(name, resumes=True), executor=pool, progress=False).best
    assert [spell[:2] for spell in best.spells] == [(0, 2), (2, 4), (4, 6)]
    assert best.curve == pytest.approx(fit(name, best.params, resumes=True), rel=1e-5)


@each_framework
def test_a_run_that_stops_early_is_complete_with_the_value_that_it_returns(name):
    best = pausing(0.3).optimize(lambda params: min(fit(name, params, stops=True)) - 1, progress=False).best
    alone = fit(name, best.params, stops=True)
    assert (len(alone), len(best.curve), best.value) == (3, 3, pytest.approx(min(alone) - 1))


@each_framework
def test_a_wrong_name_or_direction_ends_the_search_at_once_even_if_it_is_caught(name):
    def train(params, metric=None):
        try:
            fit(name, params, metric)
        except Exception:
            return 1.0
        return None

    with pytest.raises(bw.InputError, match=f"no metric 'lsos'; use one of .*'{FRAMEWORKS[name].metric}'"):
        bw.minimize(partial(train, metric="lsos"), ONE, steps=STEPS, **QUIET)
    with pytest.raises(bw.InputError, match=r"is better; use bw\.minimize"):
        bw.maximize(train, ONE, steps=STEPS, **QUIET)


def test_a_callback_refuses_what_is_no_name_and_reports_a_metric_for_each_objective():
    with pytest.raises(bw.InputError, match="metric is 3"):
        callback("xgboost", 3)
    study = bw.Study(ONE, steps=STEPS, objectives={"fit": "minimize", "valid": "minimize"})
    study.optimize(objective("xgboost", metric={"fit": "train-logloss", "valid": "logloss"}), progress=False)
    values = study.trials[0].values
    assert values["fit"] < values["valid"] == fit("xgboost", {"x": 0.5})[-1]


def test_cross_validation_reports_the_standard_error_over_folds():
    import lightgbm as lgb
    import xgboost as xgb

    folds = [(np.setdiff1d(range(96), rows), rows) for rows in np.split(np.arange(96), 3)]
    settings = {"eta": 0.5, "verbosity": 0}

    def with_xgboost(params):
        xgb.cv(settings, xgb.DMatrix(X, Y), 2, folds=folds, callbacks=[callback("xgboost", "test-rmse")])

    def with_lightgbm(params):
        lgb.cv(settings, lgb.Dataset(X, Y), 2, folds=folds, callbacks=[callback("lightgbm", "l2")])

    predicted = [xgb.train(settings, xgb.DMatrix(X[a], Y[a]), 2).inplace_predict(X[b]) - Y[b] for a, b in folds]
    errors = np.sqrt(np.mean(np.square(predicted), axis=1))
    best = bw.minimize(with_xgboost, ONE, steps=2, **QUIET).best
    assert (best.value, best.stderr) == pytest.approx((errors.mean(), errors.std(ddof=1) / 3**0.5), rel=1e-3)
    assert all(bw.minimize(with_lightgbm, ONE, steps=2, **QUIET).best.step_stderrs)


def test_an_estimator_that_is_saved_with_its_callback_can_be_fitted_after_the_search():
    import xgboost as xgb

    def train(params):
        model = xgb.XGBClassifier(n_estimators=STEPS, callbacks=[callback("xgboost", "logloss")])
        saved.append(pickle.dumps(model.fit(X, Y, eval_set=[(X, Y)], verbose=False)))

    saved = []
    assert len(pausing(0.3).optimize(train, progress=False).best.curve) == STEPS
    assert pickle.loads(saved[0]).fit(X, Y, eval_set=[(X, Y)], verbose=False).score(X, Y) > 0.8


def test_a_run_starts_with_the_script_s_settings_and_its_own_changes_reach_no_other():
    import keras
    import torch
    import xgboost as xgb

    def settings():
        policy = keras.config.dtype_policy().name
        return policy, xgb.get_config()["verbosity"], torch.ones(1).device.type, torch.is_grad_enabled()

    def train(params):
        seen.append(settings())
        xgb.set_config(verbosity=2)
        with torch.no_grad():
            for step in range(STEPS):
                bw.current_trial().report(params["x"] - step)

    seen = []
    try:
        keras.config.set_dtype_policy("mixed_bfloat16")
        torch.set_default_device("meta")
        with xgb.config_context(verbosity=0):
            take_turns(pausing(0.2, 0.3), train)
            assert [*seen, settings()] == [("mixed_bfloat16", 0, "meta", True)] * 3
    finally:
        keras.config.set_dtype_policy("float32")
        torch.set_default_device(None)


def test_keras_knows_that_accuracy_is_maximized():
    with pytest.raises(bw.InputError, match=r"use bw\.maximize"):
        bw.minimize(objective("keras", metric="val_accuracy"), ONE, steps=STEPS, **QUIET)


@pytest.mark.parametrize(("name", "option"), [("keras", "validation_freq"), ("lightning", "check_val_every_n_epoch")])
def test_an_epoch_without_validation_has_no_value_unless_it_is_the_last(name, option):
    best = pausing(0.3).optimize(objective(name, **{option: 4}), progress=False).best
    [value] = fit(name, best.params, **{option: 4})
    assert best.curve == pytest.approx((None, None, None, value, None, value))


def test_lightning_reports_what_the_module_logs_at_the_end_of_an_epoch():
    best = pausing(0.3).optimize(objective("lightning", metric="epoch_count"), progress=False).best
    assert best.curve == (1, 2, 3, 4, 5, 6)


def test_lightning_s_callback_works_under_the_package_s_other_name(python):
    code = """
import sys, pytorch_lightning as pl, torch, boxwise as bw
from boxwise.integrations.lightning import BoxwiseCallback

class Model(pl.LightningModule):
    def training_step(self, batch, index):
        self.log("loss", loss := self.weight**2)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.25)

def train(params):
    (model := Model()).weight = torch.nn.Parameter(torch.ones(()))
    pl.Trainer(max_epochs=3, callbacks=[BoxwiseCallback("loss")]).fit(model, [torch.ones(1)])

print(bw.minimize(train, {"x": bw.Choice([0])}, steps=3).best.curve, "lightning.pytorch" in sys.modules)
"""
    assert python("-c", code).stdout.endswith("(1.0, 0.25, 0.0625) False\n")


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_with_best_step_an_estimator_s_value_is_that_of_its_own_early_stopping(name):
    def train(params):
        options = {"n_estimators": 99, "learning_rate": 1.0, "early_stopping_rounds": 3}
        data = {"X": X[:64], "y": Y[:64], "eval_set": [(X[64:], Y[64:])]}
        if name == "xgboost":
            model = import_module(name).XGBClassifier(**options, callbacks=[callback(name, "logloss")]).fit(**data)
            bests.append((model.best_score, model.best_iteration + 1))
        else:
            model = import_module(name).LGBMClassifier(**options).fit(**data, callbacks=[callback(name)])
            bests.append((model.best_score_["valid_0"]["binary_logloss"], model.best_iteration_))

    bests = []
    best = pausing(0.3, steps=99, best_step=True).optimize(train, progress=False).best
    assert bests == [(best.value, best.curve.index(best.value) + 1)]
    assert best.curve[-1] > best.value


def test_lightning_reports_each_validation_within_an_epoch():
    options = {"max_epochs": 3, "val_check_interval": 2}
    best = pausing(0.3).optimize(objective("lightning", **options), progress=False).best
    assert best.curve == pytest.approx(fit("lightning", best.params, **options))


def test_lightning_s_progress_bars_survive_runs_that_take_turns(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    stdout, study = sys.stdout, take_turns(pausing(0.2, 0.3, 0.4), objective("lightning", enable_progress_bar=True))
    assert [trial.error for trial in study.trials] == [None] * 3
    assert sys.stdout is stdout


def test_transformers_runs_keep_their_checkpoints_apart_and_need_evaluation(tmp_path):
    take_turns(pausing(0.2, 0.3), objective("transformers", stops=True))
    assert sorted(path.name for path in (tmp_path / "output").iterdir()) == ["trial-0", "trial-1"]
    with pytest.raises(bw.InputError, match="eval_strategy is 'no'"):
        bw.minimize(objective("transformers", eval_strategy="no"), ONE, steps=STEPS, **QUIET)


def test_lightning_s_spawned_ranks_pause_save_and_stop_together(tmp_path, db):
    def train(params):
        fit("lightning", params, resumes=True, strategy="ddp_spawn", devices=2)
        (tmp_path / f"ended-{bw.current_trial().number}").touch()

    others = set(multiprocessing.active_children())
    study = take_turns(pausing(0.1, 0.4, storage=db), train, callbacks=[lambda study, trial: study.stop()])
    [dropped] = [trial for trial in study.trials if trial.state == "paused"]
    assert (len(study.best.curve), marks(tmp_path, "ended")) == (STEPS, [str(study.best.number)])
    assert dropped.step == len(dropped.curve) > 0
    assert (study.folder(dropped) / "checkpoint" / "last.ckpt").exists()
    until(lambda: set(multiprocessing.active_children()) <= others)


@pytest.mark.parametrize(("name", "ending"), [("xgboost", "ran 4"), ("transformers", "stopped"), ("keras", "stopped")])
def test_only_the_first_rank_reports_and_all_stop_together(name, ending, tmp_path):
    def train(params):
        if name == "xgboost":
            (tracker := import_module("xgboost.tracker").RabitTracker(2, "127.0.0.1")).start()
            trackers.append(tracker)
            port = tracker.worker_args()
        else:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
        for rank in range(2):
            arguments = (rank, port, name, params, callback(name), tmp_path)
            ranks.append(multiprocessing.get_context("spawn").Process(target=training.as_rank, args=arguments))
            ranks[-1].start()
        multiprocessing.connection.wait([rank.sentinel for rank in ranks])
        pytest.fail("the objective went on after its run was dropped")

    def ask_up_to_step_4(**how):
        return None if study.trials and study.trials[0].step == 4 else ask(**how)

    ranks, trackers, study = [], [], pausing(0.3)
    ask, study.ask = study.ask, ask_up_to_step_4
    [trial] = study.optimize(train, progress=False).trials
    for rank in ranks:
        rank.join()
    assert (trial.state, len(set(trial.curve)), len(trial.curve)) == ("paused", 4, 4)
    assert sorted(path.name for path in tmp_path.glob("rank-*")) == [f"rank-0 {ending}", f"rank-1 {ending}"]


def test_a_search_in_every_rank_is_refused(python, tmp_path):
    (tmp_path / "search.py").write_text(
        """
import sys, torch, boxwise as bw
from boxwise.integrations.ranks import torch_ranks

def search(rank):
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
    try:
        bw.minimize(lambda params: torch_ranks(bw.current_trial()), {"x": bw.Float(0, 1)}, n_trials=1)
    except bw.InputError as error:
        print(error, flush=True)

torch.multiprocessing.start_processes(search, nprocs=2, start_method="fork")
"""
    )
    assert python("search.py", tmp_path / "store").stdout.count("each rank runs its own search") == 2
