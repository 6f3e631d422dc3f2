"""Calls from a process that an objective has started, such as a rank of distributed training, to the objective's."""

import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client, Listener
from typing import Any

from boxwise.errors import InputError

Save = Callable[[], object]

_SAVE, _DONE, _STOP = "save", "done", "stop"


class RunDropped(GeneratorExit):
    """Unwinds a run that will not continue. Like a closed generator's, it passes through `except Exception`."""


class Relay:
    """Passes each message to `handle`, with a function that makes its sender save. `on_drop` is called at most once.

    It listens on a socket in a folder that only this user can open.
    """

    def __init__(self, handle: Callable[[Any, Save | None], None], on_drop: Callable[[], None]) -> None:
        self._handle, self._listener = handle, Listener(backlog=64)
        self._on_drop: Callable[[], None] | None = on_drop
        self.address = self._listener.address
        threading.Thread(target=self._serve, name="boxwise relay", daemon=True).start()

    def close(self) -> None:
        self._on_drop = None
        with suppress(OSError), Client(self.address) as connection:
            connection.send(None)

    def _serve(self) -> None:
        with self._listener:
            while True:
                with suppress(EOFError, ConnectionError), self._listener.accept() as connection:  # it may be killed
                    if (request := connection.recv()) is None:
                        return
                    connection.send(self._answer(connection, *request))

    def _answer(self, connection: Any, message: Any, can_save: bool) -> object:
        def save() -> None:
            connection.send(_SAVE)
            connection.recv()

        try:
            self._handle(message, save if can_save else None)
        except RunDropped:
            on_drop, self._on_drop = self._on_drop, None
            if on_drop:
                on_drop()
            return _STOP
        except Exception as error:
            return error
        return _DONE


def send_to_relay(address: Any, message: Any, save: Save | None) -> None:
    """If the run is dropped, this process exits without an error, and its cleanup runs."""
    try:
        connection = Client(address)
    except OSError as error:
        raise InputError(
            f"this process cannot reach its trial ({error}); report from the machine that runs the objective, "
            "and before the objective returns"
        ) from None
    with connection:
        connection.send((message, save is not None))
        while (reply := connection.recv()) == _SAVE and save:
            save()
            connection.send(_DONE)
    if reply == _STOP:
        raise SystemExit(0)
    if isinstance(reply, Exception):
        raise reply
