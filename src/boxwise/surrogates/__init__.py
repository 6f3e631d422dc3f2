"""Models fitted to a study's history: the objective, cost, feasibility and learning curves."""
