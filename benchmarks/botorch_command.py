"""What both comparisons with BoTorch run under: double precision, one thread, and methods named as arguments."""

import sys
import warnings

import torch
from threadpoolctl import threadpool_limits


def run(main, methods):
    if unknown := set(sys.argv[1:]) - set(methods):
        sys.exit(f"no method is named {', '.join(sorted(unknown))}; choose among {', '.join(methods)}")
    warnings.simplefilter("ignore")
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        sys.exit(main(sys.argv[1:] or methods))
