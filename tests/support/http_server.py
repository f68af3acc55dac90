"""An HTTP server on loopback, whose pages the test sets."""

import re
import threading
import time
import zlib
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class RecordedRequest:
    path: str
    headers: dict
    timestamp: float


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Serve a page: a body, a (status, headers, body) tuple, or a function from the request to either."""
        request = RecordedRequest(self.path, dict(self.headers), time.time())
        self.server.requests.append(request)
        page = self.server.pages.get(self.path.partition("?")[0], (404, {}, ""))
        page = page(request) if callable(page) else page
        status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
        body = body.encode() if isinstance(body, str) else body
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (
                {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(body)} | headers
            ).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class MockHttpServer(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.requests = {}, []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    @property
    def paths(self):
        return [request.path for request in self.requests if request.path != "/robots.txt"]


@contextmanager
def serve_http(tls=None):
    with MockHttpServer(tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def render_name_list(*names):
    return "<html><body><ul>" + "".join(f"<li>{name}</li>" for name in names) + "</ul></body></html>"


class StaticFile:
    """A page that supports Range and If-Range. After `byte_limit` body bytes in total, it drops every connection."""

    def __init__(self, content, byte_limit=None, response_limit=None):
        self.content, self.byte_limit, self.response_limit = content, byte_limit, response_limit
        self.sent_byte_count = 0

    def __call__(self, request):
        status, headers, body = 200, {"ETag": f'"{zlib.crc32(self.content)}"'}, self.content
        match = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
        if match and request.headers.get("If-Range") in (None, headers["ETag"]):
            start = int(match[1])
            status, body = 206, body[start : int(match[2] or len(body)) + 1]
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(self.content)}"
        headers["Content-Length"] = len(body)
        body = body[: self.response_limit]
        if self.byte_limit is not None:
            body = body[: self.byte_limit - self.sent_byte_count]
        self.sent_byte_count += len(body)
        return status, headers, body
