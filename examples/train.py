"""A program for `boxwise run`: it takes its settings as flags, and prints its metric."""

import argparse

from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import cross_val_score

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--trees", type=int)
parser.add_argument("--loss")
parser.add_argument("--alpha", type=float, default=0.9)
args = parser.parse_args()

model = GradientBoostingRegressor(
    learning_rate=args.lr, n_estimators=args.trees, loss=args.loss, alpha=args.alpha, max_depth=2, random_state=0
)
scores = cross_val_score(model, *load_diabetes(return_X_y=True), cv=3, scoring="neg_root_mean_squared_error")
print(f"rmse={-scores.mean()}")
