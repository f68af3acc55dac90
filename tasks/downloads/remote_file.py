"""Reads a file over HTTP with range requests (RFC 9110, section 14)."""

import io
import re
from collections.abc import Buffer, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx

from ...data_contracts.errors import RehearError

_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")


def create_http_client() -> httpx.Client:
    # Some servers label a .gz file as gzip-encoded, so the raw, undecoded bytes are saved.
    return httpx.Client(headers={"Accept-Encoding": "identity"}, follow_redirects=True, timeout=30)


@dataclass(frozen=True)
class RemoteFile:
    client: httpx.Client
    url: str
    size: int | None
    supports_ranges: bool
    validator: str
    """The strong ETag or the modification date, for If-Range. It is empty if a download cannot be resumed."""

    @classmethod
    def fetch_metadata(cls, client: httpx.Client, url: str) -> Self:
        """Request the first byte, which reveals the size and range support without a transfer of the body."""
        with client.stream("GET", url, headers={"Range": "bytes=0-0"}) as response:
            headers = response.raise_for_status().headers
        if not (match := _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))):
            size = (
                int(headers["Content-Length"]) if response.status_code == 200 and "Content-Length" in headers else None
            )
            return cls(client, url, size, supports_ranges=False, validator="")
        etag = headers.get("ETag", "")
        validator = etag if etag.startswith('"') else headers.get("Last-Modified", "")
        return cls(client, url, int(match[2]), supports_ranges=True, validator=validator)

    def download_remainder(self, path: Path, max_bytes: int, on_progress: Callable[[int], object]) -> None:
        """Append the missing bytes to `path`. A dropped connection is resumed if it transferred any data."""
        path.touch()
        while (offset := path.stat().st_size) != self.size:
            try:
                self._append_from_offset(path, offset, max_bytes, on_progress)
                return
            except httpx.TransportError:
                if not self.validator or path.stat().st_size <= offset:
                    raise

    def _append_from_offset(
        self, path: Path, offset: int, max_bytes: int, on_progress: Callable[[int], object]
    ) -> None:
        headers = {"Range": f"bytes={offset}-", "If-Range": self.validator} if offset else {}
        with self.client.stream("GET", self.url, headers=headers) as response:
            # Status 200 in response to If-Range means that the file has changed, and the body is the whole file.
            is_partial = response.raise_for_status().status_code == 206
            if is_partial:
                _check_range_start(response, offset)
            with path.open("ab" if is_partial else "wb") as file:
                for chunk in response.iter_raw():
                    on_progress(file.write(chunk))
                    if file.tell() > max_bytes:
                        raise RehearError(f"the file exceeds the max_gigabytes limit of {max_bytes:,} bytes")


class RangeReader(io.RawIOBase):
    """A seekable stream over a `RemoteFile`, with one request per read."""

    def __init__(self, remote_file: RemoteFile) -> None:
        if not remote_file.supports_ranges:
            raise RehearError("the server does not support range requests")
        self._remote_file, self._size, self._position = remote_file, remote_file.size or 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position)) or b""

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        if (end := min(self._position + len(view), self._size)) <= self._position:
            return 0
        headers = {"Range": f"bytes={self._position}-{end - 1}"}
        with self._remote_file.client.stream("GET", self._remote_file.url, headers=headers) as response:
            _check_range_start(response.raise_for_status(), self._position)
            content = response.read()[: len(view)]
        view[: len(content)] = content
        self._position += len(content)
        return len(content)


def _check_range_start(response: httpx.Response, offset: int) -> None:
    content_range = response.headers.get("Content-Range", "")
    if not (match := _CONTENT_RANGE.fullmatch(content_range)) or int(match[1]) != offset:
        raise RehearError(f"expected a response from byte {offset:,}, got Content-Range '{content_range}'")
