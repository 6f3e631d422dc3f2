"""A cost-aware searcher for Ray Tune."""

from boxwise.errors import require

require("ray", "boxwise.integrations.ray", "ray")

from boxwise.integrations.ray.searcher import BoxwiseSearcher  # noqa: E402

__all__ = ["BoxwiseSearcher"]
