"""Serves a `Pipeline`: the HTTP API, the voice framework adapters and the export for deployment."""
