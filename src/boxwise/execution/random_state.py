"""The global random generators of Python, NumPy and PyTorch, which all runs in a process share."""

import random
import sys
from collections.abc import Callable
from functools import partial


def set_aside_random_state() -> Callable[[], None]:
    """Returns a function that restores the state, so that a seeded run draws the same numbers if it is paused.

    The generators are then reseeded from that state, so that the next run does not draw this one's numbers.
    """
    restores: list[Callable[[], object]] = [partial(random.setstate, random.getstate())]
    random.seed(random.getrandbits(64))
    if numpy := sys.modules.get("numpy.random"):
        restores.append(partial(numpy.set_state, numpy.get_state(legacy=False)))
        numpy.seed(numpy.randint(1 << 31))
    if torch := sys.modules.get("torch"):
        generators = [torch.default_generator, *torch.cuda.default_generators]  # none for a GPU until it is used
        restores += [partial(generator.set_state, generator.get_state()) for generator in generators]
        for generator in generators:
            generator.manual_seed(int(torch.randint(1 << 62, (), device="cpu")))

    def restore() -> None:
        for one in restores:
            one()

    return restore
