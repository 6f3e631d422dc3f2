"""The values that satisfy a set of linear rules and limits on counts: checking, sampling, projecting and rounding."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from boxwise.maths.numerics import Array, Mask
from boxwise.maths.polytopes import PolytopeSampler, project
from boxwise.spaces.expressions import TOLERANCE
from boxwise.spaces.numeric_columns import NumericColumns
from boxwise.spaces.parameters import Parameter
from boxwise.spaces.rules import LinearRule
from boxwise.values import Params

_SLACK_WEIGHT = 1e3  # a slack variable moves so much more easily than a parameter that it hardly affects a projection
_LEAST_SHARE = 1e-3  # of its range: what a continuous parameter gets if a count needs it not to be zero
_RESOLUTION = 1e-5  # of its range: a continuous parameter is rounded at least this finely


class Bounds(NamedTuple):
    """For each point, the bounds of its values and of its weighted sums."""

    lower: Array
    upper: Array
    low: Array
    high: Array

    def of(self, points: Mask) -> "Bounds":
        return Bounds(*(ends[points] for ends in self))


class LinearRegion:
    """Arrays of values have one column for each of `names`, and 0 for an inactive parameter."""

    def __init__(self, rules: Sequence[LinearRule], parameters: Mapping[str, Parameter], fixed: Params) -> None:
        self.rules, used = rules, {name for rule in rules for name in rule.weights}
        self.names = [name for name in parameters if name in used]
        self.columns = columns = NumericColumns([parameters[name] for name in self.names])
        self.is_conditional = np.array([bool(parameters[name].when) and name not in fixed for name in self.names], bool)
        self.lower, self.upper = (
            np.array([fixed.get(name, end) for name, end in zip(self.names, ends, strict=True)], dtype=float)
            for ends in (columns.low, columns.high)
        )
        shape = len(rules), len(self.names)
        self.weights = np.array([[rule.weights.get(name, 0.0) for name in self.names] for rule in rules]).reshape(shape)
        self.is_count = np.array([rule.is_count for rule in rules], dtype=bool)
        self.is_optional = np.array([bool(rule.sides) for rule in rules], dtype=bool)
        self._sides = [(i, np.isin(self.names, list(side))) for i, rule in enumerate(rules) for side in rule.sides]
        self._exact_ends = np.array([[rule.low, rule.high] for rule in rules], dtype=float).reshape(-1, 2).T
        self._is_strict = np.array([rule.is_strict for rule in rules], dtype=bool)
        # A strict inequality becomes a plain one, by a margin that is smaller than any step.
        finest = np.where(columns.is_log, np.minimum(columns.low, columns.span), columns.span) * _RESOLUTION
        steps = np.abs(self.weights) * np.where(columns.step > 0, columns.step / 1000, finest)
        margins = self._is_strict * np.where(steps > 0, steps, np.inf).min(axis=1, initial=np.inf)
        self.low, self.high = self._exact_ends[0] + margins, self._exact_ends[1] - margins
        self.sums, self.counts = self.weights[~self.is_count], self.weights[self.is_count]
        self._norms = np.linalg.norm(self.sums * columns.span, axis=1)
        self._matrix = np.hstack([self.sums * columns.span / self._norms[:, None], -np.eye(len(self.sums))])
        # A rule on one parameter alone, such as a >= 0.1, may rule out zero.
        excludes_zero = ((self.weights != 0).sum(axis=1) == 1) & ((self.low > 0) | (self.high < 0))
        zero = columns.nearest(np.zeros((1, shape[1])), np.ones(shape[1], dtype=bool))[0]
        self.can_be_zero: Mask = (zero == 0) & ~self.weights[excludes_zero].any(axis=0)
        self.least_above_zero = np.where(
            columns.is_continuous, _LEAST_SHARE * columns.span, columns.adjacent(zero[None])[1, 0]
        )

    def holds(self, values: Array, active: Mask) -> Mask:
        totals = np.where(self.is_count, (values != 0) @ self.weights.T, values @ self.weights.T)
        tolerance = np.where(self.is_count, 0.0, TOLERANCE * (np.abs(values) @ np.abs(self.weights.T)))
        room = np.minimum(totals - self._exact_ends[0], self._exact_ends[1] - totals)
        is_met = np.where(self._is_strict, room > 2 * tolerance, room >= -tolerance)
        return np.asarray((is_met | ~self._applies(active)).all(axis=1))

    def bounds(self, values: Array, active: Mask, held: Mask, priority: Array) -> Bounds:
        """`held` values stay as they are. Where a count is limited, those with the lowest priority become 0."""
        lower, upper = (np.where(held, values, ends) * active for ends in (self.lower, self.upper))
        applies = self._applies(active)
        low, high = np.where(applies, self.low, -np.inf), np.where(applies, self.high, np.inf)
        if len(self.counts):
            lower, upper = self._choose_support(
                values, Bounds(lower, upper, low[:, self.is_count], high[:, self.is_count]), priority
            )
        return Bounds(lower, upper, low[:, ~self.is_count], high[:, ~self.is_count])

    def project(self, values: Array, bounds: Bounds, scales: Array | None) -> Array:
        """The nearest values within the region, where a distance of 1 is a change by `scales`.

        Without `scales`, values change in proportion to their size. That keeps uniform samples uniform when some
        of their values become 0.
        """
        span, rows = self.columns.span, self._matrix[:, : len(self.names)]
        if not len(rows):
            return np.minimum(np.maximum(values, bounds.lower), bounds.upper)
        lower, upper = self._with_slacks(bounds)
        slacks = (values / span) @ rows.T
        if scales is None:
            room = np.minimum(slacks - bounds.low / self._norms, bounds.high / self._norms - slacks)
            weights = np.hstack([np.abs(values / span), np.clip(room, 0, 1e3) * np.abs(rows).max(axis=1)]) + 1e-6
        else:
            weights = np.maximum(scales / span, 1e-6) ** 2
            weights = np.hstack([weights, _SLACK_WEIGHT * weights @ rows.T**2])
        projected = project(self._matrix, np.hstack([values / span, slacks]), lower, upper, weights)[:, : len(span)]
        projected[np.abs(projected) < 1e-14] = 0.0
        return np.minimum(np.maximum(projected * span, bounds.lower), bounds.upper)

    def snap(self, values: Array, bounds: Bounds, scales: Array | None) -> Array:
        """Like `project`, with values that can run. Rounding may fail, so check the result with `holds`."""
        values, is_continuous = self.project(values, bounds, scales), self.columns.is_continuous
        if not is_continuous.all():
            values = self._round_discrete(values, bounds)
            lower, upper = (np.where(is_continuous, ends, values) for ends in bounds[:2])
            bounds = bounds._replace(lower=lower, upper=upper)
            if not is_continuous.any():
                return values
            values = self.project(values, bounds, scales)
        return self._round_continuous(values, bounds)

    def sample(self, rng: np.random.Generator, count: int) -> Array | None:
        """Unrounded values that are uniform under the sums that always apply. None if there are no such sums."""
        if self._sampler is None:
            return None
        values: Array = self._sampler.sample(rng, count)[:, : len(self.names)] * self.columns.span
        return values

    @cached_property
    def widest(self) -> Bounds:
        """Bounds that hold whichever parameters are active, for the sums and the counts together."""
        lower = np.where(self.is_conditional, np.minimum(self.lower, 0), self.lower)
        upper = np.where(self.is_conditional, np.maximum(self.upper, 0), self.upper)
        low, high = np.where(self.is_optional, -np.inf, self.low), np.where(self.is_optional, np.inf, self.high)
        return Bounds(lower, upper, low, high)

    @cached_property
    def _sampler(self) -> PolytopeSampler | None:
        if (self.is_optional | self.is_count).all():
            return None
        lower, upper, low, high = self.widest
        # With half a step more, the end values of a stepped parameter are as likely as the others.
        extra = np.where((lower < upper) & ~self.columns.is_log, self.columns.step / 2, 0.0)
        ends = self._with_slacks(Bounds(lower - extra, upper + extra, low[~self.is_count], high[~self.is_count]))
        is_log = np.append(self.columns.is_log & (lower > 0), np.zeros(len(self.sums), dtype=bool))
        sampler = PolytopeSampler(self._matrix, *ends, is_log)
        return None if sampler.centre is None else sampler

    def _applies(self, active: Mask) -> Mask:
        applies = np.ones((len(active), len(self.rules)), dtype=bool)
        for rule, side in self._sides:
            applies[:, rule] &= active[:, side].any(axis=1)
        return applies

    def _with_slacks(self, bounds: Bounds) -> tuple[Array, Array]:
        """The finite bounds of the polytope's variables: the scaled values, and then the scaled sums."""
        least, most = sum_range(self.sums, bounds.lower, bounds.upper)
        low = np.maximum(bounds.low, np.minimum(least, bounds.high))
        high = np.minimum(bounds.high, np.maximum(most, bounds.low))
        scale = np.append(self.columns.span, self._norms)
        return np.hstack([bounds.lower, low]) / scale, np.hstack([bounds.upper, high]) / scale

    def _choose_support(self, values: Array, bounds: Bounds, priority: Array) -> tuple[Array, Array]:
        """Bounds that meet the counts. Parameters are switched on in order of priority, while there is room."""
        lower, upper, least, most = bounds
        is_off, each = (lower == 0) & (upper == 0), np.arange(len(values))
        is_on = ~is_off & ((lower > 0) | (upper < 0) | ~self.can_be_zero | ~self.counts.any(axis=0))
        is_needed = is_on & self.counts[(least > 0).any(axis=0)].any(axis=0)
        totals, order = is_on @ self.counts.T, np.argsort(-priority, axis=1, kind="stable")
        for only_needed in (True, False) if (least > 0).any() else (False,):
            for column in order.T:
                adds = self.counts.T[column]
                is_taken = ~is_on[each, column] & ~is_off[each, column] & (totals + adds <= most).all(axis=1)
                if only_needed:
                    is_taken &= (adds * (totals < least)).any(axis=1)
                    is_needed[each, column] |= is_taken
                is_on[each, column] |= is_taken
                totals += adds * is_taken[:, None]
        floor = np.where(values > 0, np.minimum(values, self.least_above_zero), self.least_above_zero)
        floor = np.where(
            self.columns.is_continuous, np.maximum(floor, _RESOLUTION * self.columns.span), self.least_above_zero
        )
        return np.where(is_needed & (lower == 0), floor, lower) * is_on, upper * is_on

    def _round_discrete(self, target: Array, bounds: Bounds) -> Array:
        """Round, and then take single steps until the continuous parameters can make up the rest of each sum."""
        is_continuous = self.columns.is_continuous
        values = np.where(bounds.lower < bounds.upper, self.columns.nearest(target, ~is_continuous), target)
        least, most = sum_range(self.sums * is_continuous, bounds.lower, bounds.upper)
        bounds, sums = bounds._replace(low=bounds.low - most, high=bounds.high - least), self.sums * ~is_continuous
        is_open = np.ones(len(values), dtype=bool)
        for _ in range(2 * len(self.names)):
            is_open &= self._excess(values, sums, bounds).any(axis=1)
            if not is_open.any():
                break
            now, wanted = values[is_open], target[is_open]
            options = self.columns.adjacent(now)
            penalties = (np.abs(options - wanted) - np.abs(now - wanted)) / np.maximum(np.abs(options - now), 1e-300)
            values[is_open], is_open[is_open.copy()] = self._best_move(
                now, options, penalties, sums, bounds.of(is_open)
            )
        return values

    def _round_continuous(self, exact: Array, bounds: Bounds) -> Array:
        """Round, and let one parameter make up for the error of each sum. It keeps more digits only if it must."""
        columns = self.columns
        values = np.clip(columns.nearest(exact, columns.is_continuous), bounds.lower, bounds.upper)
        for _ in range(len(self.sums) + 1):
            excess = self._excess(values, self.sums, bounds)
            is_open = np.asarray(excess.any(axis=1))
            if not is_open.any():
                return values
            now, worst = values[is_open], np.abs(excess[is_open]).argmax(axis=1)
            rule, error = self.sums[worst], (excess[is_open] * self._norms)[np.arange(len(now)), worst]
            change = -error[:, None] / np.where(rule == 0, np.inf, rule)
            beyond = np.sign(change) * columns.slopes(now) * _RESOLUTION / 2
            rounded = columns.nearest(np.vstack([now + change, now + change + beyond]), columns.is_continuous)
            options = np.stack([*np.split(rounded, 2), now + change])
            room = np.minimum(now - columns.low, columns.high - now) / columns.span
            penalties = np.array([0.0, 1.0, 2.0])[:, None, None] + 3 * (room <= 0) - room
            values[is_open] = self._best_move(now, options, penalties, self.sums, bounds.of(is_open))[0]
        return np.where(self._excess(values, self.sums, bounds).any(axis=1, keepdims=True), exact, values)

    def _excess(self, values: Array, sums: Array, bounds: Bounds) -> Array:
        """By how much each scaled sum lies beyond its bounds, with its sign."""
        totals = values @ sums.T
        excess = totals - np.minimum(np.maximum(totals, bounds.low), bounds.high)
        return np.where(np.abs(excess) > TOLERANCE / 10 * (np.abs(values) @ np.abs(sums.T)), excess / self._norms, 0.0)

    def _best_move(
        self, now: Array, options: Array, penalties: Array, sums: Array, bounds: Bounds
    ) -> tuple[Array, Mask]:
        """Change one value of each point to the option that leaves the least excess. `penalties` break ties."""
        left, totals = np.zeros(options.shape), now @ sums.T
        for i, rule in enumerate(sums):
            moved = totals[:, i, None] + (options - now) * rule
            left += np.abs(moved - np.clip(moved, bounds.low[:, i, None], bounds.high[:, i, None])) / self._norms[i]
        before, margin = np.abs(self._excess(now, sums, bounds)).sum(axis=1), 1e-12 * self.columns.span
        is_inside = (options >= bounds.lower - margin) & (options <= bounds.upper + margin) & (options != now)
        scores = np.where(is_inside, left / before[:, None] + 1e-7 * penalties, np.inf).transpose(1, 0, 2)
        each = np.arange(len(now))
        option, column = np.divmod(scores.reshape(len(now), -1).argmin(axis=1), now.shape[1])
        helps = scores[each, option, column] < 1 - 1e-6
        now[each[helps], column[helps]] = options[option, each, column][helps]
        return now, helps


def sum_range(weights: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The least and the most that each weighted sum can be."""
    positive, negative = np.maximum(weights, 0).T, np.minimum(weights, 0).T
    return lower @ positive + upper @ negative, upper @ positive + lower @ negative
