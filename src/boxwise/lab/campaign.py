"""A study with the set-up that the lab commands remember for it."""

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

_LISTED, _RESOLUTION, _SAMPLED = 10_000, 5, 1000
_LETTERS = "bcdfghjklmnpqrstvwxz"  # no vowels, so that Excel cannot take an id for a date such as mar-12


@dataclass(frozen=True)
class LabSettings:
    """Kept in the study's notes."""

    price: str | None = None  # a formula, or a column of the candidates
    price_column: str | None = None  # of the candidates, which a formula may use
    counts: bool = False  # no price was given, so each experiment costs 1
    purchases: list[list[Any]] = field(default_factory=list)  # also of things that are not on offer just now
    bounds: list[float] | None = None  # that no result can pass, as 0 and 100 are for a yield
    same: list[str] = field(default_factory=list)
    size: int = 5
    suffix: str = ".csv"
    chosen: list[str] = field(default_factory=list)  # and `ignore`: columns of the candidates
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
        self.metric = history.settings.metric or "value"
        self.outcomes = list(dict.fromkeys(limit.outcome for limit in history.constraints))
        columns = columns_of(history.space)
        prices = history.settings.cost_column, self.lab_settings.price_column
        self.settings = [name for name in columns if name in history.space.parameters or name not in prices]
        restore_formula(study)

    def heading(self, name: str) -> str:
        """For one of the sheet's own columns, which gives way to a setting or an outcome of the same name."""
        is_taken = column_key(name) in map(column_key, [*self.settings, self.metric, *self.outcomes])
        return f"experiment {name}" if is_taken else name

    @property
    def waiting(self) -> list[Trial]:
        """The pending trials that a person is to run."""
        history = self.study.history
        return [history.trials[number] for number, grant in sorted(history.pending.items()) if not grant.lease]

    def settings_of(self, trial: Trial) -> str:
        return format_params({name: cell_value(trial.params[name]) for name in self.settings if name in trial.params})

    def id_of(self, number: int) -> str:
        return f"{self.tag}-{number}"

    def number_in(self, text: str) -> int | None:
        """Of the trial with this id, if the study has one."""
        trials = self.study.history.trials
        found = re.fullmatch(rf"{self.tag}\W(\d{{1,9}})", text, re.IGNORECASE) if trials else None
        return int(found[1]) if found and int(found[1]) < len(trials) else None

    @cached_property
    def tag(self) -> str:
        """Ids begin with it, so that a sheet cannot be recorded in the wrong study. It needs a first trial."""
        code = zlib.crc32(f"{self.study.history.trials[0].started:.3f}".encode())
        return "".join(_LETTERS[code // len(_LETTERS) ** place % len(_LETTERS)] for place in range(3))


def restore_formula(study: Study) -> None:
    """To a study, a price formula is code, which it does not store. The text is in its notes."""
    history = study.history
    if history.settings.cost_function and (price := LabSettings.of(history.settings).price):
        study.configure(cost=PriceFormula(price, dict.fromkeys(columns_of(history.space))))


def available_values(space: Space) -> dict[str, Sequence[Any] | None]:
    """Each setting or column, with its values where they are listed."""
    if rows := rows_of(space):
        return {name: distinct(row.get(name) for row in rows) for name in rows[0]}
    return {name: one.values if isinstance(one, Ordinal | Choice) else None for name, one in space.parameters.items()}


def resolve_parameter_name(given: str, space: Space, option: str) -> str:
    """The setting that a flag means."""
    names = columns_of(space)
    if len(places := match_names(given.strip(), names)) != 1:
        raise InputError(f"{option} names {given!r}, no setting; {one_of(given, names)}")
    return names[places[0]]


def sample_of(space: Space) -> Array:
    """Every point, or else a grid over the ranges, or else points spread evenly."""
    points = space.all_points(MAX_ROWS if isinstance(space, Pool) else _LISTED)
    points = space.grid(_RESOLUTION, _LISTED) if points is None else points
    return space.sample(np.random.default_rng(0), _SAMPLED) if points is None else points


def check_is_no_sheet(storage: Location) -> None:
    if (text := os.fspath(storage)).lower().endswith(SUFFIXES) and "://" not in text:
        raise InputError(f"{text} is named like a sheet; give the study's own file first, such as lab.db")


def stored_study(storage: Location, name: str | None) -> Study | None:
    """None if there is no such study yet."""
    check_is_no_sheet(storage)
    try:
        return load(storage, name)
    except StorageError:
        if "://" in os.fspath(storage) or Path(storage).expanduser().exists():
            with closing(open_store(storage, name, create=True)) as store:
                if store.read(0):
                    raise
        return None


def as_pool_or_tree(space: Space) -> Pool | TreeSpace:
    """A study's space is one of these, though its type allows more."""
    assert isinstance(space, Pool | TreeSpace)
    return space
