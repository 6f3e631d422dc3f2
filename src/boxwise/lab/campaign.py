"""A campaign: a study together with the settings that the lab commands store for it."""

import os
import re
import zlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from boxwise.errors import InputError, StorageError, one_of
from boxwise.history.events import Configured
from boxwise.history.trials import Trial
from boxwise.lab.constraints import needed_outcomes
from boxwise.lab.price_formula import PriceFormula
from boxwise.maths.numerics import Array
from boxwise.sheets.cells import column_key, match_names
from boxwise.sheets.columns import distinct
from boxwise.sheets.formatting import cell_value
from boxwise.sheets.pools import columns_of, rows_of
from boxwise.sheets.writing import SUFFIXES
from boxwise.spaces import Choice, Ordinal, Pool, Space, TreeSpace
from boxwise.spaces.pool import MAX_ROWS
from boxwise.storage import Location, open_store
from boxwise.study import Study, load
from boxwise.study.settings import Settings
from boxwise.values import format_params

_MAX_ENUMERATED, _GRID_LEVELS, _N_SAMPLES = 10_000, 5, 1000
_ID_LETTERS = "bcdfghjklmnpqrstvwxz"  # no vowels, so that Excel cannot take an id for a date such as mar-12


@dataclass(frozen=True)
class LabSettings:
    """Stored in the study's notes, so the field names must not change."""

    price: str | None = None  # a formula, or a column of the candidates
    price_column: str | None = None  # the candidates' price column, which a formula may use
    counts: bool = False  # no price was given, so each experiment costs 1
    purchases: list[list[Any]] = field(default_factory=list)  # including items that no candidate uses now
    bounds: list[float] | None = None  # the range of possible results, such as 0 to 100 for a yield
    same: list[str] = field(default_factory=list)  # parameters that a whole batch shares
    size: int = 5  # of a batch
    suffix: str = ".csv"
    chosen: list[str] = field(default_factory=list)  # the candidates' columns named with --param
    ignore: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, settings: Configured) -> "LabSettings":
        stored = settings.notes.get("lab")
        known = {one.name for one in fields(cls)}
        return cls(**{name: stored[name] for name in known & stored.keys()}) if isinstance(stored, dict) else cls()

    def as_settings(self) -> Settings:
        return {"notes": {"lab": asdict(self)}}


class Campaign:
    def __init__(self, study: Study) -> None:
        self.study, history = study, study.history
        self.lab_settings = LabSettings.of(history.settings)
        self.objectives = [objective.name for objective in history.objectives]
        self.metric, self.outcomes = self.objectives[0], needed_outcomes(history)
        columns = columns_of(history.space)
        prices = history.settings.cost_column, self.lab_settings.price_column
        self.parameter_names = [name for name in columns if name in history.space.parameters or name not in prices]
        restore_formula(study)

    def heading(self, name: str) -> str:
        """The header of a built-in column. It gets a prefix if a parameter or outcome has the same name."""
        is_taken = column_key(name) in map(column_key, [*self.parameter_names, self.metric, *self.outcomes])
        return f"experiment {name}" if is_taken else name

    @property
    def prediction_headings(self) -> list[str]:
        labels = [f"predicted {name}" for name in self.objectives] if self.objectives[1:] else ["predicted"]
        return [self.heading(label + end) for label in labels for end in ("", " low", " high")]

    @property
    def waiting(self) -> list[Trial]:
        """The pending trials that a person is to run."""
        history = self.study.history
        return [history.trials[number] for number, grant in sorted(history.pending.items()) if not grant.lease]

    def describe_params(self, trial: Trial) -> str:
        return format_params(
            {name: cell_value(trial.params[name]) for name in self.parameter_names if name in trial.params}
        )

    def id_of(self, number: int) -> str:
        return f"{self.tag}-{number}"

    def number_in(self, text: str) -> int | None:
        """The number of the trial with this id, or None."""
        trials = self.study.history.trials
        found = re.fullmatch(rf"{self.tag}\W(\d{{1,9}})", text, re.IGNORECASE) if trials else None
        return int(found[1]) if found and int(found[1]) < len(trials) else None

    @cached_property
    def tag(self) -> str:
        """The prefix of this study's ids, which stops a sheet from being recorded in the wrong study.

        The study must have a trial.
        """
        code = zlib.crc32(f"{self.study.history.trials[0].started:.3f}".encode())
        return "".join(_ID_LETTERS[code // len(_ID_LETTERS) ** index % len(_ID_LETTERS)] for index in range(3))


def restore_formula(study: Study) -> None:
    """Rebuild the price function from the formula in the notes, because a study does not store functions."""
    history = study.history
    if history.settings.cost_function and (price := LabSettings.of(history.settings).price):
        study.configure(cost=PriceFormula(price, dict.fromkeys(columns_of(history.space))))


def available_values(space: Space) -> dict[str, Sequence[Any] | None]:
    """Each parameter or pool column, with its list of values, or None for a range."""
    if rows := rows_of(space):
        return {name: distinct(row.get(name) for row in rows) for name in rows[0]}
    return {name: one.values if isinstance(one, Ordinal | Choice) else None for name, one in space.parameters.items()}


def resolve_parameter_name(given: str, space: Space, option: str) -> str:
    """The parameter that a flag refers to, ignoring case and units."""
    names = columns_of(space)
    if len(indices := match_names(given.strip(), names)) != 1:
        raise InputError(f"{option} names {given!r}, which is not a parameter; {one_of(given, names)}")
    return names[indices[0]]


def representative_points(space: Space) -> Array:
    """Every point if there are few enough, else a grid, else a sample."""
    points = space.all_points(MAX_ROWS if isinstance(space, Pool) else _MAX_ENUMERATED)
    points = space.grid(_GRID_LEVELS, _MAX_ENUMERATED) if points is None else points
    return space.sample(np.random.default_rng(0), _N_SAMPLES) if points is None or not len(points) else points


def check_not_a_sheet(storage: Location) -> None:
    if (text := os.fspath(storage)).lower().endswith(SUFFIXES) and "://" not in text:
        raise InputError(f"{text} looks like a sheet; give the study's database first, such as lab.db")


def stored_study(storage: Location, name: str | None) -> Study | None:
    """Load the study, or return None if it does not exist yet."""
    check_not_a_sheet(storage)
    try:
        return load(storage, name)
    except StorageError:
        if "://" in os.fspath(storage) or Path(storage).expanduser().exists():
            with closing(open_store(storage, name, create=True)) as store:
                if store.read(0):
                    raise
        return None


def as_pool_or_tree(space: Space) -> Pool | TreeSpace:
    """Narrow the type: a study's space is always one of these two."""
    assert isinstance(space, Pool | TreeSpace)
    return space
