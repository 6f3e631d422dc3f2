"""A cost-aware replacement for RandomizedSearchCV."""

from boxwise.errors import require

require("sklearn", "boxwise.integrations.sklearn", "sklearn")

from boxwise.integrations.sklearn.search import BoxwiseSearchCV  # noqa: E402

__all__ = ["BoxwiseSearchCV"]
