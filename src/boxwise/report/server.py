"""Serves a live report to this machine. It serves that one page, reads no file and changes nothing."""

import errno
import gzip
import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qs

from boxwise.errors import InputError
from boxwise.report.page import Page
from boxwise.version import __version__

Latest = Callable[[], tuple[Page, int]]  # the page, and the watcher's last heartbeat

_ADDRESS = "127.0.0.1"
# A web site can point its own name at this machine, and then read what is served here. Its requests carry that name.
# The port is free, because an SSH tunnel may use another.
_LOCAL_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Server(ThreadingTCPServer):
    allow_reuse_address = os.name == "posix"  # for a quick restart; on Windows it would share a port that is in use
    daemon_threads = True
    latest: Latest


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 120  # seconds

    def handle(self) -> None:
        with suppress(ConnectionError):  # the reader closed the page
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not _LOCAL_HOST.fullmatch(self.headers.get("Host", "")):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Open this report at localhost or 127.0.0.1.\n")
        elif path != "/":
            self._send(HTTPStatus.NOT_FOUND, "text/plain", b"The report is at /.\n")
        elif since := parse_qs(query).get("since"):
            page, heartbeat = self.server.latest()
            news = {"stamp": page.stamp, "heartbeat": heartbeat, "version": __version__}
            news |= {} if since == [page.stamp] else {"content": page.content, "data": page.data}
            self._send(HTTPStatus.OK, "application/json", json.dumps(news).encode())
        else:
            page, heartbeat = self.server.latest()
            self._send(HTTPStatus.OK, "text/html", page.html(heartbeat=heartbeat, is_served=True))

    do_HEAD = do_GET

    def _refuse(self) -> None:
        self._send(HTTPStatus.METHOD_NOT_ALLOWED, "text/plain", b"The report is read-only.\n")

    do_POST = do_PUT = do_PATCH = do_DELETE = _refuse

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        headers = _HEADERS | {"Allow": "GET, HEAD", "Content-Type": f"{kind}; charset=utf-8"}
        if "gzip" in self.headers.get("Accept-Encoding", ""):  # a tunnel may be slow
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_: object, **__: object) -> None:
        """Requests are not logged: an open page asks every two seconds."""


@contextmanager
def serving(latest: Latest, port: int) -> Iterator[int]:
    """Serve in the background, and give the port. Port 0 takes a free one."""
    try:
        server = _Server((_ADDRESS, port), _Handler)
    except OSError as error:
        problem = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise InputError(f"port {port} {problem}; give another --port, or --port 0 for any free one") from None
    with server:
        server.latest = latest
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
