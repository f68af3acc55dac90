"""Renders experiment results as an HTML page, tables and JSON."""
