"""Sets the environment variables that Prefect, Ray and the Hugging Face libraries read at import time."""

import os
from contextlib import suppress

from ..data_contracts.paths import get_home_directory
from .execution.server_discovery import read_server_settings


def configure_environment() -> None:
    """Disable telemetry, store state under REHEAR_HOME and discover `rehear serve`. Existing variables are retained."""
    # Prefect creates its directory but not the parent. Mode 0o700 protects dialogue logs, which are personal data.
    with suppress(OSError):
        get_home_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        for subdirectory in ("prefect", "reports", "models"):  # REHEAR_HOME may already exist with a wider mode
            (get_home_directory() / subdirectory).mkdir(mode=0o700, exist_ok=True)
    defaults = {
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Under `uv run`, Ray would upload the working directory and build a new environment for each worker.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_HOME": str(get_home_directory() / "prefect"),
        # Limits retries against a stopped server to about 30 s, instead of 60 s per request.
        "PREFECT_CLIENT_MAX_RETRIES": "4",
        # With a new database, the ephemeral server's startup approaches the default timeout of 20 s.
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
        # The ephemeral server's UI is unused, and the default CORS policy lets any origin call its API.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",
    }
    if not os.environ.get("PREFECT_API_URL"):
        os.environ.pop("PREFECT_API_URL", None)
        defaults |= read_server_settings()
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
