"""The experiments of the cost-aware papers: problems, runs of a policy on them, and tables and plots of the runs."""
