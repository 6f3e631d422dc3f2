"""The tuned constants of the multi-stage policy, and of the models of runs that it reads."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MultiStageTuning:
    """A grant is the steps that a run gets in one decision. A rung is a step at which a run may pause."""

    horizon_factor: float = 1.5  # most runs are dropped early, so a budget tries more than their effective cost says
    purchase_horizon_factor: float = 0.5  # if higher, most of a budget can go on useless purchases
    min_chance: float = 0.01  # of becoming the best: a run with less is not continued

    # Finishing the leading run
    leader_margin_sds: float = 0.5  # budget is reserved for it if its mean is within this many sds of the best
    first_result_share: float = 0.4  # of the budget: once this is spent with no result, it is finished
    result_interval: float = 3.0  # it is also finished once this many times its remaining cost has given no result
    extension_margin_sds: float = 0.25  # in favour of a run that would lose its state if it were paused
    leader_extension_share: float = 0.5  # if that run leads, only this share of a rival index's excess counts

    # The size of a grant
    min_variance_share: float = 0.1  # it must reveal this share of the variance of the run's final score,
    deepening_runs: float = 12.0  # and more as the study goes on: half, once its steps add up to this many full runs
    first_grant_divisor: float = 75.0  # a first grant costs at least the spend so far over this,
    max_first_grant_share: float = 0.1  # but this rule asks for no more than this share of a full run
    min_grant_overheads: float = 8.0  # a grant takes at least this many times as long as a decision

    # Rungs and learning curves
    short_run_steps: int = 6  # a run with no more steps than this has a rung at every step
    max_doublings: int = 7
    min_last_rung_ratio: float = 1.3  # a rung any closer to the end is not worth pausing at
    smoothing_window: float = 0.125  # the score at a step is the best in this last share of the steps so far

    # Standard deviations of log cost
    later_steps_sd: float = 0.15  # of a run's later steps, given its earlier ones
    unseen_steps_sd: float = 0.5  # of steps beyond any that have run

    shortlist: int = 6  # the full index is computed for this many paused runs, and as many new ones


MULTISTAGE_TUNING = MultiStageTuning()
