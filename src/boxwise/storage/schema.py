"""The tables of a stored study, and the migration from earlier formats."""

import sqlalchemy as sql
from sqlalchemy.schema import CreateTable

from boxwise.history.events import FORMAT

LEASES_SINCE = 2  # the format that added them

_schema = sql.MetaData()
formats = sql.Table(
    "boxwise_format", _schema, sql.Column("version", sql.Integer, primary_key=True, autoincrement=False)
)
events = sql.Table(
    "boxwise_events",
    _schema,
    sql.Column("study", sql.String(255), primary_key=True),
    sql.Column("position", sql.Integer, primary_key=True),
    sql.Column("kind", sql.String(32), nullable=False),
    sql.Column("body", sql.Text, nullable=False),
)
leases = sql.Table(
    "boxwise_leases",
    _schema,
    sql.Column("study", sql.String(255), primary_key=True),
    sql.Column("number", sql.Integer, primary_key=True),
    sql.Column("renewed", sql.Double, nullable=False),
    sql.Column("seconds", sql.Double, nullable=False),
)


def version_of(connection: sql.Connection) -> int:
    """0 where no study has been stored."""
    if not sql.inspect(connection).has_table(formats.name):
        return 0
    return connection.scalar(sql.func.max(formats.c.version).select()) or 0


def has_other_tables(connection: sql.Connection) -> bool:
    return bool(set(sql.inspect(connection).get_table_names()) - _schema.tables.keys())


def upgrade(connection: sql.Connection) -> int:
    """Create what is missing, in the caller's transaction, and return the version that is then stored.

    Format 2 adds kinds of event, fields with defaults and the leases, and later formats more of both. So
    earlier events stay as they are, and the version only keeps earlier releases from misreading the new ones.
    """
    if (version := version_of(connection)) >= FORMAT:
        return version
    for table in (events, leases, formats):
        connection.execute(CreateTable(table, if_not_exists=True))
    connection.execute(formats.delete())
    connection.execute(formats.insert(), {"version": FORMAT})
    return FORMAT
