"""Tune a tiny language model that learns to count. Each evaluation is a step. Needs transformers and accelerate."""

from transformers import GPT2Config, GPT2LMHeadModel, PrinterCallback, Trainer, TrainingArguments

import boxwise as bw
from boxwise.integrations.transformers import BoxwiseCallback

counts = [[(start + stride * place) % 20 for place in range(8)] for start in range(20) for stride in (1, 2, 3)]
rows = [{"input_ids": count, "labels": count} for count in counts]


def train(params):
    sizes = {"vocab_size": 20, "n_positions": 8, "n_embd": params["width"], "n_layer": 1, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    arguments = TrainingArguments(
        bw.current_trial().folder,
        learning_rate=params["lr"],
        num_train_epochs=12,
        eval_strategy="epoch",
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    trainer = Trainer(
        model, arguments, train_dataset=rows[:50], eval_dataset=rows[50:], callbacks=[BoxwiseCallback("loss")]
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()


bw.minimize(train, {"width": bw.Int(8, 64, step=8), "lr": bw.Float(1e-4, 0.1, log=True)}, steps=12, budget="8s")
