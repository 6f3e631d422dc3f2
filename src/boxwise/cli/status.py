"""boxwise status"""

from boxwise.cli.shared import Json, Name, Storage, print_summary


def status(
    storage: Storage,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Show a study's best settings, its spend and why it stopped."""
    from boxwise.study import load

    with load(storage, name) as study:
        print_summary(study, as_json)
