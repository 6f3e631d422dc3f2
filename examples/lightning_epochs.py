"""Tune a Lightning model. Each epoch is a step, and a dropped run resumes from its checkpoint. Needs lightning."""

import logging

import torch
from lightning.pytorch import LightningModule, Trainer
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader

import boxwise as bw
from boxwise.integrations.lightning import BoxwiseCallback

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
images, labels = load_digits(return_X_y=True)
rows = list(zip(images.astype("float32") / 16, labels, strict=True))


class Model(LightningModule):
    def __init__(self, width, lr):
        super().__init__()
        self.net, self.lr = (
            torch.nn.Sequential(torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 10)),
            lr,
        )

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.log("val_loss", self.training_step(batch, index))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.lr)


def train(params):
    callback = BoxwiseCallback("val_loss")
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    trainer = Trainer(max_epochs=15, callbacks=[callback], **quiet)
    loaders = DataLoader(rows[:1400], 128, shuffle=True), DataLoader(rows[1400:], 512)
    trainer.fit(Model(**params), *loaders, ckpt_path=callback.checkpoint)


bw.minimize(train, {"width": bw.Int(16, 256, log=True), "lr": bw.Float(1e-4, 0.1, log=True)}, steps=15, budget="8s")
