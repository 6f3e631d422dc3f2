"""Updates a report while its study runs."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from time import process_time, sleep

from boxwise.errors import BoxwiseError, StudyUnavailableError
from boxwise.report.file import ReportFile
from boxwise.report.page import Page, now_in_ms, study_page, waiting_page
from boxwise.report.server import serving
from boxwise.report.view import Reportable
from boxwise.storage import Location

Notify = Callable[[str], None]

_POLL_SECONDS = 2.0
_SLEEP_FACTOR = 9  # sleep this many times the CPU time of the last report, so that reports use at most 10% of a core


class Watcher:
    """Keeps a report up to date. The study is only read."""

    def __init__(
        self,
        open_study: Callable[[], AbstractContextManager[Reportable]],
        storage: Location,
        name: str | None,
        path: str | os.PathLike[str],
        notify: Notify,
    ) -> None:
        self._open_study, self._storage, self._notify = open_study, storage, notify
        self._file, self._page = ReportFile(path, storage), waiting_page(storage, name)
        self._opened = ExitStack()
        self._study: Reportable | None = None
        self._inode: int | None = None
        self._shown: object = None
        self._problem = ""
        self._heartbeat, self._is_current = now_in_ms(), False
        self._started = threading.Event()

    def run(self, port: int | None = None) -> None:
        """Run until Ctrl-C. With a port, serve the report too."""
        with ExitStack() as stack:
            stack.callback(self._opened.close)
            if port is not None:
                port = stack.enter_context(serving(self._latest, port))
            pause = self._start()
            self._started.set()
            with suppress(KeyboardInterrupt), self._beating():
                self._notify(f"Updating {self._file.path} as the study runs; press Ctrl-C to stop")
                if port is not None:
                    self._notify(f"Serving it at http://127.0.0.1:{port}/")
                    self._notify(f"From another machine, first run: ssh -L {port}:127.0.0.1:{port} USER@THIS_MACHINE")
                if self._problem:
                    self._notify(f"Waiting for the study: {self._problem}")
                while True:
                    sleep(max(pause, _POLL_SECONDS))
                    pause = self._try_update()
            with suppress(KeyboardInterrupt):
                if self._study is not None:
                    self._file.write(study_page(self._study))  # open pages then say that the watcher has stopped

    def _latest(self) -> tuple[Page, int]:
        """A page that was left open must not be emptied while a restarted watcher draws its first report."""
        self._started.wait()
        return self._page, self._heartbeat

    def _start(self) -> float:
        """Any error but a missing study ends the command now, while the user is still looking."""
        try:
            return self._update()
        except StudyUnavailableError as error:
            self._file.write(self._page)
            self._problem, self._is_current = str(error), True
            return 0.0

    def _try_update(self) -> float:
        try:
            pause = self._update()
        except BoxwiseError as error:  # the database may be restarting, or a viewer may have locked the file
            self._is_current = self._shown is None and isinstance(error, StudyUnavailableError)
            if self._problem != str(error):
                self._notify(f"Could not update the report, and will retry: {error}")
            self._problem = str(error)
            return 0.0
        if self._problem:
            self._notify("The report is up to date")
        self._problem = ""
        return pause

    def _update(self) -> float:
        """Show the study if it has changed, and return how long to sleep."""
        self._is_current = False  # a read may hang
        study = self._current_study()
        state, began = _state(study), process_time()
        self._is_current = True
        if state != self._shown or not self._file.path.exists():
            page = study_page(study, is_live=True)
            self._file.write(page)
            self._page, self._shown = page, state
        return _SLEEP_FACTOR * (process_time() - began)

    def _current_study(self) -> Reportable:
        """A file that was deleted and made again is opened again: the old connection would never see a change."""
        inode = None
        with suppress(OSError):
            inode = Path(self._storage).expanduser().stat().st_ino
        if self._study is None or inode != self._inode:
            self._study = None
            self._opened.close()
            self._study, self._inode = self._opened.enter_context(self._open_study()), inode
        return self._study

    @contextmanager
    def _beating(self) -> Iterator[None]:
        """Tell open pages that the watcher is alive, from a thread because a large report takes a while."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_POLL_SECONDS):
                if self._is_current:
                    self._heartbeat = now_in_ms()
                    self._file.write_heartbeat(self._page, self._heartbeat)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()


def _state(study: Reportable) -> object:
    """What the report depends on. It is quick to compare, because a trial that has not changed is the same object."""
    history = study.history
    return history.space, history.settings, history.stop_reason, list(history.trials)
