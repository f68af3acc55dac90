"""Decides whether a request comes from another origin, for `rehear api` and `rehear serve`."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def get_rejection_reason(headers: Mapping[str, str], *, is_data_path: bool, allow_any_host: bool) -> str | None:
    """Return why a request with these `headers` is rejected, or None if it is allowed.

    CORS only hides the response. It does not block a form POST, a WebSocket or DNS rebinding.
    """
    host, origin = headers.get("host", ""), headers.get("origin")
    try:
        if not allow_any_host and not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return "The Host header must be localhost or a loopback address."
        is_cross_origin = origin is not None and urlsplit(origin).netloc.lower() != host.lower()
    except ValueError:
        return "The Host or Origin header is malformed."
    # Cross-site navigation to the UI is allowed; only the API and the reports check Sec-Fetch-Site.
    if is_cross_origin or (is_data_path and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
        return "Cross-origin requests are not allowed."
    return None
