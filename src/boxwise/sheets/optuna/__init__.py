"""Reading and writing Optuna's databases and journal files."""

from boxwise.errors import require

require("optuna", "reading or writing an Optuna study", "optuna")
