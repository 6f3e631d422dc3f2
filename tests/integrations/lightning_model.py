import torch
from lightning.pytorch import LightningModule


class Model(LightningModule):
    def __init__(self, rate):
        super().__init__()
        self.layer, self.rate, self.curve = torch.nn.Linear(4, 1), rate, []

    def training_step(self, batch, index):
        return torch.nn.functional.binary_cross_entropy_with_logits(self.layer(batch[0])[:, 0], batch[1])

    def validation_step(self, batch, index):
        self.log("val_loss", loss := self.training_step(batch, index), sync_dist=True)
        if not self.trainer.sanity_checking:
            self.curve.append(float(loss))

    def on_train_epoch_end(self):
        self.log("epoch_count", self.current_epoch + 1.0, sync_dist=True)

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.rate)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)]
