"""XGBoost and a Lightning model at equal wall time, each tuner through a callback: boxwise against Optuna's pruners."""

import gc
import time
from datetime import timedelta
from functools import cache, partial
from importlib import import_module

from live import compete
from sklearn import datasets
from tasks import generated
from tuners import Optuna, silence

import boxwise as bw

ROUNDS, EPOCHS = 500, 30
SHAPE = {"n_features": 20, "n_informative": 10, "n_clusters_per_class": 6, "flip_y": 0.03}


@cache
def xgboost():
    """With XGBoost's own early stopping, so a run's value is that of its best round."""
    import xgboost as xgb

    rows, validation_rows, _ = generated(datasets.make_classification, 8000, 2000, **SHAPE)
    data = xgb.QuantileDMatrix(*rows)
    evals = [(xgb.QuantileDMatrix(*validation_rows, ref=data), "valid")]

    def fit(params, callback):
        settings = params | {"objective": "binary:logistic", "nthread": 1}
        options = {"early_stopping_rounds": 50, "verbose_eval": False}
        return xgb.train(settings, data, ROUNDS, evals=evals, callbacks=[callback], **options).best_score

    class Pruning(xgb.callback.TrainingCallback):
        def __init__(self, check):
            self.check = check

        def after_iteration(self, model, epoch, evals_log):
            self.check(evals_log["valid"]["logloss"][-1], epoch + 1)

    space = {
        "eta": bw.Float(0.003, 1, log=True),
        "max_depth": bw.Int(2, 12),
        "min_child_weight": bw.Float(0.1, 100, log=True),
        "subsample": bw.Float(0.3, 1),
        "colsample_bytree": bw.Float(0.3, 1),
        "lambda": bw.Float(1e-3, 100, log=True),
    }
    return space, ROUNDS, fit, "valid-logloss", Pruning


@cache
def lightning():
    import torch
    from lightning.pytorch import Callback, LightningModule, Trainer

    parts = generated(datasets.make_classification, 3000, 2000, **SHAPE)[:2]
    (x, y), validation = ([torch.tensor(array, dtype=torch.float32) for array in part] for part in parts)

    class Model(LightningModule):
        def __init__(self, params):
            super().__init__()
            self.params, sizes = params, [x.shape[1], *[params["width"]] * params["layers"]]
            layers = [
                (torch.nn.Linear(size, params["width"]), torch.nn.GELU(), torch.nn.Dropout(params["dropout"]))
                for size in sizes[:-1]
            ]
            self.net = torch.nn.Sequential(*(one for layer in layers for one in layer), torch.nn.Linear(sizes[-1], 1))

        def training_step(self, batch, index):
            return torch.nn.functional.binary_cross_entropy_with_logits(self.net(batch[0])[:, 0], batch[1])

        def validation_step(self, batch, index):
            self.log("val_loss", self.training_step(batch, index), batch_size=1)

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), self.params["lr"], weight_decay=self.params["decay"])
            return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)]

    def fit(params, callback):
        torch.manual_seed(0)
        off = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
        trainer = Trainer(max_epochs=EPOCHS, accelerator="cpu", num_sanity_val_steps=0, callbacks=[callback], **off)
        batches = zip(x.split(params["batch_size"]), y.split(params["batch_size"]), strict=True)
        load = partial(torch.utils.data.DataLoader, batch_size=None)
        trainer.fit(Model(params), load(list(batches), shuffle=True), load([validation]))
        return float(trainer.callback_metrics["val_loss"])

    class Pruning(Callback):
        def __init__(self, check):
            self.check = check

        def on_validation_end(self, trainer, pl_module):
            self.check(float(trainer.callback_metrics["val_loss"]), trainer.current_epoch + 1)

    space = {
        "width": bw.Int(16, 256, log=True),
        "layers": bw.Int(1, 3),
        "batch_size": bw.Int(128, 1024, log=True),
        "lr": bw.Float(1e-4, 0.1, log=True),
        "decay": bw.Float(1e-4, 1, log=True),
        "dropout": bw.Float(0, 0.5),
    }
    return space, EPOCHS, fit, "val_loss", Pruning


def with_boxwise(task, fit, seconds, seed):
    space, steps, _, metric, _ = TASKS[task]()
    callback = import_module(f"boxwise.integrations.{task}").BoxwiseCallback
    options = {"steps": steps, "budget": timedelta(seconds=seconds), "seed": seed, "progress": False}
    study = bw.minimize(lambda params: fit(params, callback(metric)), space, best_step=task == "xgboost", **options)
    return sum(trial.cost or 0.0 for trial in study.trials)


def with_optuna(sampler, pruner, task, fit, seconds, seed):
    import optuna

    space, steps, _, _, callback = TASKS[task]()
    tuner, end, first = Optuna(sampler, space, seed, None), time.perf_counter() + seconds, max(steps // 100, 1)
    tuner.study.pruner = {
        None: optuna.pruners.NopPruner(),
        "median": optuna.pruners.MedianPruner(n_warmup_steps=first),
        "asha": optuna.pruners.SuccessiveHalvingPruner(first),
        "hyperband": optuna.pruners.HyperbandPruner(first, steps),
    }[pruner]
    own = 0.0

    def check(loss, step):
        nonlocal own
        began = time.perf_counter()
        tuner.trial.report(loss, step)
        is_pruned = step < steps and (tuner.trial.should_prune() or began > end)
        own += time.perf_counter() - began
        if is_pruned:
            raise optuna.TrialPruned

    while (began := time.perf_counter()) < end:
        params = tuner.ask()
        own += time.perf_counter() - began
        try:
            tuner.tell(fit(params, callback(check)), None)
        except optuna.TrialPruned:
            tuner.study.tell(tuner.trial, state=optuna.trial.TrialState.PRUNED)
    return began - (end - seconds) - own


TASKS = {"xgboost": xgboost, "lightning": lightning}
PEERS = {f"tpe-{pruner}": partial(with_optuna, "TPESampler", pruner) for pruner in ("median", "asha", "hyperband")}
PEERS["random"] = partial(with_optuna, "RandomSampler", None)
TUNERS = {"boxwise": with_boxwise} | PEERS  # each returns its seconds of training


@cache
def warm(task, tuner):
    """Libraries import much on first use."""
    TUNERS[tuner](task, TASKS[task]()[2], 1.0 if tuner == "boxwise" else 0.2, 0)


def measure(run):
    fit, trials = TASKS[run.task]()[2], []
    silence()
    warm(run.task, run.tuner)
    gc.collect()
    gc.freeze()  # or collections inside the clock would walk every library that has been imported
    start, cpu_start = time.perf_counter(), time.process_time()

    def fit_and_record(params, callback):
        began = time.thread_time()  # a paused run's thread uses none
        loss = fit(params, callback)
        seconds = time.thread_time() - began
        trials.append({"ended": time.perf_counter() - start, "seconds": seconds, "loss": loss, "params": params})
        return loss

    training = TUNERS[run.tuner](run.task, fit_and_record, run.amount, run.seed)
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    gc.unfreeze()
    losses = [trial["loss"] for trial in trials if trial["ended"] <= run.amount]
    record = {"trials": trials, "wall": wall, "own_share": 1 - training / wall, "cpu_share": cpu / wall}
    return record | ({"loss": min(losses)} if losses else {})


def main(options):
    compete(measure, options.out / f"callbacks-{options.budget:g}s", options, TASKS, TUNERS, PEERS)
