"""Reading a metric from what programs print."""

import pytest

from boxwise.programs.labels import PrintedValues
from boxwise.programs.output import to_number


def read(output, name="loss"):
    printed_values = PrintedValues(name)
    for line in output.split("\n"):
        printed_values.read(line)
    assert not printed_values.chosen.tied_with
    return to_number(printed_values.chosen.text)


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("loss=0.123", 0.123),
        ("Loss : -1.5e-3\r", -0.0015),
        ("epoch 1 loss=9\nepoch 2 loss=.5, acc=0.9\ndone", 0.5),
        ("loss=1 val_loss=2 val/loss=3 val.loss=4 val-loss=5 loss_scale=6", 1),
        ('{"loss": 2, "train": {"loss": 7}}', 2),
        ('{"metrics": {"loss": 2}}', 2),
        ("INFO {'loss': np.float64(0.25), 'step': 3}", 0.25),
        ("loss: tensor(0.5000, grad_fn=<Mean>)", 0.5),
        ('[1] "loss= 0.75"', 0.75),
        ("\x1b[32mloss\x1b[0m=\x1b[1m3\x1b[0m", 3),
        ("final loss: 12.5%.", 12.5),
        ("loss=0.5,acc=0.9", 0.5),
        ("loss=0.5\nloss: see the plot", 0.5),
        ("loss=0.5\nloss=inf", float("inf")),
        ("loss=0.5\nloss=[0.9, 0.1]", 0.5),
        ("loss=array([0.5])", 0.5),
        ("loss=0,5", None),
        ("loss=1,234.5", None),
        ("loss=3/4", None),
        ("loss=1 234.5", None),
        ("loss=1\u202f234", None),
        ("loss=1'234", None),
        ("loss=1 min 30 s", None),
        ("loss=0:01:30", None),
        ("loss=12ms", 12),
        ("loss: 0.5 100/100", 0.5),
        ("loss=0.5±0.1", 0.5),
        ("loss=0.5+/-0.1", 0.5),
        ("loss: 0.5 -> 0.4", 0.4),
        ("loss: 0.5\b\b\b\b", 0.5),
        ("loss=0.5 loss scale: 65536", 0.5),
        ("loss=0.9 loss=0.5", 0.5),
    ],
)
def test_metrics_as_programs_print_them(output, value):
    assert read(output) == value


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("loss", "val loss: 0.50, train loss: 0.01"),
        ("loss", "train loss: 0.01, val loss: 0.50"),
        ("loss", "Validation Loss: 0.5\nTraining Loss: 0.01"),
        ("loss", "epoch 3 loss: 0.01, val loss: 0.5\nstep 90 loss: 0.02"),
        ("loss", "val loss: 0.5\ntest loss: 0.6"),
        ("loss", "epoch 9 loss: 0.01\nTest loss: 0.5"),
        ("loss", "val loss: 0.7\nloss=0.5"),
        ("loss", "loss: 0.5, best loss: 0.3"),
        ("loss", "val loss: 0.5 (best val loss: 0.3)"),
        ("loss", "train loss: 0.01\nbest loss: 0.5"),
        ("loss", "final loss: 0.5\nbaseline loss: 2.3"),
        ("loss", "loss: 0.5, reg loss: 0.01"),
        ("loss", "train loss: 0.5"),
        ("loss", "epoch 1 loss=0.9\nTraining finished. Final loss: 0.5"),
        ("loss", "[val] loss=0.5\n[train] loss=0.01"),
        ("loss", "Test set: Average loss: 0.5, Accuracy: 99%\nTrain Epoch: 2 [0/600 (0%)]\tLoss: 0.01"),
        ("acc", "val loss: 0.2 acc: 0.5 | train loss: 0.1 acc: 0.9"),
        ("loss", '{"val": {"loss": 0.5}, "train": {"loss": 0.01}}'),
        ("loss", '{"split": "val", "loss": 0.5}\n{"split": "train", "loss": 0.01}'),
        ("loss", "{'val': {'loss': 0.5}, 'train': {'loss': 0.01}}"),
        ("train loss", "train loss: 0.5, val loss: 0.7, best train loss: 0.4"),
        # tqdm, Lightning, Keras, Transformers, XGBoost and LightGBM
        ("loss", "epoch 1 loss=0.5\n100%|###| 9/9 [00:01<00:00, 8.1it/s, loss=0.01]"),
        ("val_loss", "\rEpoch 0: [00:01, 9it/s, val_loss=0.9]\rEpoch 1: [00:01, 9it/s, v_num=0, val_loss=0.5]\r"),
        ("val_loss", "9/9 \x1b[1m1s\x1b[0m 2ms/step - loss: 0.1 - val_loss: 0.5\nval_loss did not improve from 0.4"),
        ("eval_loss", "{'eval_loss': 0.5, 'epoch': 3.0}\n{'train_runtime': 9.1, 'train_loss': 0.01}"),
        ("validation_1-rmse", "[9]\tvalidation_0-rmse:0.01\tvalidation_1-rmse:0.50000"),
        ("l2", "[9]\tvalid_0's l2: 0.5\ttraining's l2: 0.01"),
        ("l2", "[9]\tcv_agg's valid l2: 0.5 + 0.02\tcv_agg's train l2: 0.01 + 0.001"),
    ],
)
def test_the_value_that_is_meant_is_chosen_among_labels(name, output):
    assert read(output, name) == 0.5
