"""Contains the Prefect flows, their presets and the command-line interface."""

from .. import tasks as tasks  # disables telemetry before any flow imports Prefect
