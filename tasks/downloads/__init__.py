"""Resumable corpus downloads."""
