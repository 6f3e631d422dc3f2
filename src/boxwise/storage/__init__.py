"""Where a study's events are kept."""

from boxwise.storage.base import Store
from boxwise.storage.locations import Location, without_password
from boxwise.storage.memory import MemoryStore

__all__ = ["Location", "MemoryStore", "Store", "open_store", "study_names", "without_password"]


def open_store(location: Location | None, name: str | None, *, create: bool) -> Store:
    """Without `create` the study must exist. It then needs no name if it is the only study there."""
    if location is None:
        return MemoryStore()
    from boxwise.storage.sql import SQLStore  # SQLAlchemy is slow to import

    return SQLStore(location, name, create=create)


def study_names(location: Location) -> list[str]:
    """The names of all the studies in a storage that exists."""
    from boxwise.storage.sql import SQLStore

    return SQLStore.names_in(location)
