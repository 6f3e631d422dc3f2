"""Benchmark problems by name, with settings as in `gp:d=16,lengthscale=0.5`, or by the path of a table."""

from pathlib import Path

from boxwise.bench.problems.base import Family, Problem
from boxwise.bench.problems.lander import LunarLander
from boxwise.bench.problems.pest import PestControl
from boxwise.bench.problems.prior import PriorSample
from boxwise.bench.problems.synthetic import Ackley, Branin, Levy, Rosenbrock
from boxwise.bench.problems.tables import Table, find_tables
from boxwise.bench.problems.traps import AgainstEI, AgainstEIPerCost
from boxwise.options import build

__all__ = ["PROBLEMS", "Problem", "find_tables", "is_table", "make"]

PROBLEMS: dict[str, type] = {
    "gp": PriorSample,
    "ackley": Ackley,
    "levy": Levy,
    "rosenbrock": Rosenbrock,
    "branin": Branin,
    "pest": PestControl,
    "lander": LunarLander,
    "against-eipu": AgainstEIPerCost,
    "against-ei": AgainstEI,
}


def is_table(name: str) -> bool:
    return name.lower().endswith(".csv")


def make(name: str, seed: int) -> Problem:
    family: Family = Table(Path(name)) if is_table(name) else build("problem", name, PROBLEMS)
    return family.problem(seed)
