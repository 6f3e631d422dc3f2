"""Earlier studies as arrays in this study's space: their scores, costs and failures, and their best params."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from boxwise.history.constraints import excesses
from boxwise.history.earlier import EarlierRecord, EarlierTrial
from boxwise.history.history import History
from boxwise.maths.numerics import Array, Mask
from boxwise.models.base import Data
from boxwise.models.gp.hyperparameters import even_order
from boxwise.models.gp.source_means import Source, SourceMeans
from boxwise.models.gp.transfer import TransferBelief, infer_belief
from boxwise.spaces import LocalSampling, Pool, Space
from boxwise.surrogates.earlier_costs import pool_costs
from boxwise.surrogates.fit_cache import FitCache
from boxwise.values import finite_number

_SETTINGS_READ = ("cost_prior", "constraints", "metric", "other_objectives")
_N_BEST = 48  # earlier trials that are candidates in each decision, shared among the studies
_MAX_ATTEMPTS = 64  # earlier trials that the model of failures is given


class EarlierStudies:
    """Everything here depends only on the stored studies, the space and the settings, so it is computed once."""

    def __init__(self, history: History) -> None:
        self._history, self._space = history, history.space
        self._stored, self._settings = history.earlier, history.settings
        self.records = list(history.earlier)
        if costs := history.settings.cost_prior:
            self.records.append(EarlierRecord("cost_prior", {}, [EarlierTrial(one, {}, cost) for one, cost in costs]))
        self.features = [self._encode(record.trials) for record in self.records]
        self.known = [known_columns(self._space, record.trials) for record in self.records]
        self._sources: dict[tuple[str, float] | None, tuple[list[int], SourceMeans | None]] = {}
        self._latest_belief = FitCache()

    @property
    def is_current(self) -> bool:
        old, new = self._settings, self._history.settings
        is_same = old is new or all(getattr(old, name) == getattr(new, name) for name in _SETTINGS_READ)
        return self._stored is self._history.earlier and (is_same or not (self.records or new.cost_prior))

    def sources(self, objective: tuple[str, float] | None = None) -> tuple[list[int], SourceMeans | None]:
        """The positions of the studies whose results say something, and their means.

        A study with several objectives gives the name and the sign of one.
        """
        if objective not in self._sources:
            found = {}
            for position, record in enumerate(self.records):
                scores = self._scores(record, objective)
                scored = ~np.isnan(scores)
                if len(np.unique(scores[scored])) > 1 and self.known[position].any():
                    found[position] = Source(self.features[position][scored], scores[scored], self.known[position])
            means = SourceMeans(self._space.layout, [*found.values()]) if found else None
            self._sources[objective] = [*found], means
        return self._sources[objective]

    def belief(
        self, features: Array, scores: Array, objective: tuple[str, float] | None = None
    ) -> TransferBelief | None:
        if (means := self.sources(objective)[1]) is None:
            return None
        data = Data(features, scores, self._space.layout)
        return self._latest_belief.of(data, objective, lambda: infer_belief(means, features, scores))

    def same_task_features(self, belief: TransferBelief) -> list[Array]:
        """The features of the trials of the trusted studies, if the new task is probably theirs after a drift."""
        trusted = zip(self.sources()[0], belief.trust, strict=True)
        return [self.features[i] for i, trust in trusted if min(trust, belief.same_task) > 0.5]

    @cached_property
    def best_points(self) -> Array:
        """The points of this space that are nearest to each study's best trials."""
        space, positions, best = self._space, self.sources()[0], []
        for position in positions:
            scores = np.where(self._worked(self.records[position]), self._scores(self.records[position]), np.nan)
            count = min(-(-_N_BEST // max(len(positions), 4)), np.count_nonzero(~np.isnan(scores)))
            best += [*self.features[position][np.argsort(-scores, kind="stable")[:count]]]
        if not best:
            return space.locate([], [])
        if not isinstance(space, Pool):
            return space.snap(np.clip(best, 0, np.where(space.layout.categorical, np.inf, 1)))
        rng, lengthscales = np.random.default_rng(0), np.ones(len(space.layout.names))
        return np.vstack([space.sample(rng, 0, LocalSampling(one[None], 1, lengthscales)) for one in best])

    @cached_property
    def costs(self) -> tuple[Array, Array] | None:
        """The features and costs of a sample of the trials, brought to one scale. None if no trial has a cost."""
        costs = [np.array([trial.cost or np.nan for trial in record.trials]) for record in self.records]
        pairs = zip(self.features, costs, self.known, strict=True)
        return pool_costs(self._space.layout, [(x[y > 0], y[y > 0]) for x, y, known in pairs if known.any()])

    def attempts_beside(self, features: Array, worked: Mask) -> tuple[Array, Mask] | None:
        """Earlier attempts followed by this study's, or None once no earlier failure counts.

        A new success overrules each earlier failure whose nearest neighbour it is. All of them lapse
        in the end, since a region that is avoided can never show that its limit is gone.
        """
        if self._attempts is None or len(worked) >= _MAX_ATTEMPTS // 2:
            return None
        (earlier, earlier_worked), categorical = self._attempts, self._space.layout.categorical
        gaps = earlier[:, None] - np.vstack([earlier, features])
        distances = np.where(categorical, gaps != 0, gaps**2).sum(axis=2)
        np.fill_diagonal(distances, np.inf)
        nearest = distances.argmin(axis=1)
        is_kept = earlier_worked | (nearest < len(earlier)) | ~np.append(earlier_worked, worked)[nearest]
        if earlier_worked[is_kept].all():
            return None
        return np.vstack([earlier[is_kept], features]), np.concatenate([earlier_worked[is_kept], worked])

    @cached_property
    def _attempts(self) -> tuple[Array, Mask] | None:
        """The features of a sample of the trials, and whether each gave a usable result. None if all did."""
        pairs = [(x, self._worked(record)) for x, record in zip(self.features, self.records, strict=True)]
        pairs = [(features, worked) for features, worked in pairs if worked.any() and not worked.all()]
        if not pairs:
            return None
        features, worked = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
        rows = even_order(np.arange(len(worked)))
        rows = np.concatenate([rows[worked[rows] == kind][: _MAX_ATTEMPTS // 2] for kind in (True, False)])
        return features[rows], worked[rows]

    def _encode(self, trials: Sequence[EarlierTrial]) -> Array:
        return self._space.encode([self._space.restore(trial.params) for trial in trials])

    def _worked(self, record: EarlierRecord) -> Mask:
        """This study's limits apply to the outcomes that the earlier one measured."""
        limits = self._history.constraints
        excess = [
            max((one or 0.0 for one in excesses(limits, t.outcomes).values()), default=0.0) for t in record.trials
        ]
        is_usable: Mask = np.array([not trial.failed for trial in record.trials]) & (np.array(excess) <= 0)
        return is_usable

    def _scores(self, record: EarlierRecord, objective: tuple[str, float] | None = None) -> Array:
        """NaN where a trial has none. The first objective falls back on the earlier study's first."""
        name, sign = objective or (self._settings.metric or "", self._history.sign)
        first = next(iter(record.objectives), "")
        if objective is None and first not in self._settings.other_objectives:
            name = name if any(name in trial.outcomes for trial in record.trials) else first
        if name in record.objectives:
            sign = 1.0 if record.objectives[name] == "maximize" else -1.0
        scores = sign * np.array([trial.outcomes.get(name, np.nan) for trial in record.trials])
        curves = [{step: sign * value for step, value in trial.curve} for trial in record.trials]
        return _with_unfinished(scores, curves) if name == first and any(curves) else scores


def known_columns(space: Space, trials: Sequence[EarlierTrial]) -> Mask:
    """The parameters for which these trials have values that this space can place."""
    return np.array(
        [
            any(
                parameter.contains(value := trial.params[name])
                or (not parameter.categorical and finite_number(value) is not None)
                for trial in trials
                if name in trial.params
            )
            for name, parameter in space.parameters.items()
        ]
    )


def _with_unfinished(scores: Array, curves: list[dict[int, float]]) -> Array:
    """Estimate the final scores of runs that were stopped early, since most runs of a study with steps are.

    A run is as far behind at the end as it was behind those that went on. None is put ahead of a finished best.
    """
    scores, ends = scores.copy(), np.array([max(curve, default=0) for curve in curves])
    if np.isnan(scores).all():
        longest = np.flatnonzero(ends == ends.max())
        scores[longest] = [curves[run][ends[run]] for run in longest]
    ceiling = np.nextafter(np.nanmax(scores), -np.inf)
    for end in np.unique(ends[np.isnan(scores) & (ends > 0)])[::-1]:
        went_on = np.flatnonzero(~np.isnan(scores) & (ends >= end))
        gains = [scores[run] - np.interp(end, [*curves[run]], [*curves[run].values()]) for run in went_on]
        for run in np.flatnonzero(np.isnan(scores) & (ends == end)) if gains else ():
            scores[run] = min(curves[run][end] + np.median(gains), ceiling)
    return scores
