"""CSV and xlsx files: reading them as people keep them, writing them safely, and trials in and out of them."""
