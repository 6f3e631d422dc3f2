"""A tiny training for each framework. Each takes a callback and returns its metric after each step.

Workers and ranks import this module, so each function imports its own framework.
"""

import os
from types import SimpleNamespace

import numpy as np

STEPS = 6
_rng = np.random.default_rng(0)
X = _rng.normal(size=(96, 4)).astype("float32")
Y = (X[:, 0] + X[:, 1] + _rng.normal(0, 0.5, 96) > 0).astype("float32")


def xgboost(params, callback, resumes=False, stops=False):
    import xgboost as xgb

    train, valid, log = xgb.DMatrix(X[:64], Y[:64]), xgb.DMatrix(X[64:], Y[64:]), {}
    xgb.train(
        {"eta": params["x"], "objective": "binary:logistic", "base_score": 0.5},
        train,
        STEPS - (callback.step if resumes else 0),
        evals=[(train, "train"), (valid, "valid")],
        evals_result=log,
        verbose_eval=False,
        xgb_model=callback.checkpoint if resumes else None,
        callbacks=[callback, *[xgb.callback.EarlyStopping(rounds=2, min_delta=9)] * stops],
    )
    return log["valid"]["logloss"]


def lightgbm(params, callback, resumes=False, stops=False):
    import lightgbm as lgb

    train, log = lgb.Dataset(X[:64], Y[:64]), {}
    lgb.train(
        {"eta": params["x"], "objective": "binary", "verbosity": -1, "min_data": 4},
        train,
        STEPS - (callback.step if resumes else 0),
        [train.create_valid(X[64:], Y[64:])],
        init_model=callback.checkpoint if resumes else None,
        callbacks=[callback, lgb.record_evaluation(log), *[lgb.early_stopping(2, min_delta=9.0)] * stops],
    )
    return log["valid_0"]["binary_logloss"]


def keras(params, callback, resumes=False, stops=False, **options):
    import keras

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(params["x"] / 10), "binary_crossentropy", metrics=["accuracy"])
    return model.fit(
        X[:64],
        Y[:64],
        validation_data=(X[64:], Y[64:]),
        epochs=STEPS,
        initial_epoch=callback.step if resumes else 0,
        shuffle=not resumes,
        verbose=0,
        callbacks=[callback, *[keras.callbacks.EarlyStopping(patience=2, min_delta=9)] * stops],
        **options,
    ).history["val_loss"]


def lightning(params, callback, resumes=False, stops=False, **options):
    import torch
    from lightning.pytorch import Trainer, callbacks
    from torch.utils.data import DataLoader

    from tests.integrations.lightning_model import Model

    torch.manual_seed(0)
    model, rows = Model(params["x"] / 10), list(zip(X, Y, strict=True))
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    stopping = callbacks.EarlyStopping("val_loss", min_delta=9, patience=2 if stops else 99)
    trainer = Trainer(**{"max_epochs": STEPS, "accelerator": "cpu"} | quiet | options, callbacks=[callback, stopping])
    loaders = DataLoader(rows[:64], 16, shuffle=not resumes), DataLoader(rows[64:], 32)
    trainer.fit(model, *loaders, ckpt_path=callback.checkpoint if resumes else None)
    return model.curve


def transformers(params, callback, resumes=False, stops=False, **options):
    import transformers as hf

    hf.set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = hf.BertForSequenceClassification(hf.BertConfig(vocab_size=2, max_position_embeddings=4, **sizes))
    rows = [{"input_ids": (x > 0).astype(int).tolist(), "labels": int(y)} for x, y in zip(X, Y, strict=True)]
    arguments = hf.TrainingArguments(
        "output",
        learning_rate=params["x"] / 10,
        max_steps=2 * STEPS,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=6,
        gradient_accumulation_steps=1 + round(10 * params["x"]) % 3,
        **{"eval_strategy": "steps", "eval_steps": 2, "save_strategy": "steps" if stops else "no"} | options,
        save_steps=2,
        load_best_model_at_end=stops,
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
    )
    callbacks = [callback, *[hf.EarlyStoppingCallback(2, 9)] * stops]
    trainer = hf.Trainer(model, arguments, train_dataset=rows[:40], eval_dataset=rows[80:], callbacks=callbacks)
    trainer.train(resume_from_checkpoint=callback.checkpoint if resumes else None)
    curve = [log["eval_loss"] for log in trainer.state.log_history if "eval_loss" in log]
    trainer.evaluate()  # not a step
    return curve


FRAMEWORKS = {
    "xgboost": SimpleNamespace(fit=xgboost, metric="valid-logloss"),
    "lightgbm": SimpleNamespace(fit=lightgbm, metric="valid_0-binary_logloss"),
    "keras": SimpleNamespace(fit=keras, metric="val_loss"),
    "lightning": SimpleNamespace(fit=lightning, metric="val_loss"),
    "transformers": SimpleNamespace(fit=transformers, metric="eval_loss"),
}


def as_rank(rank, port, name, params, callback, folder):
    """One of two processes on this machine. It leaves a mark of how it ended."""
    ending = "failed"
    try:
        if name == "xgboost":
            import xgboost as xgb

            with xgb.collective.CommunicatorContext(**port):
                ending = f"ran {len(xgboost(params, callback))}"
        else:
            os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
            os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
            if name == "keras":
                import torch

                torch.distributed.init_process_group("gloo")
            ending = f"ran {len(FRAMEWORKS[name].fit(params, callback))}"
    except SystemExit:
        ending = "stopped"
    finally:
        (folder / f"rank-{rank} {ending}").touch()
