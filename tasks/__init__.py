"""Provides the artifact store and the Prefect tasks that write to it."""

from .environment import configure_environment

# This must run before Prefect is imported, because Prefect reads its settings at import time.
configure_environment()
