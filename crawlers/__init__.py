"""Extracts names from web pages, SPARQL queries, dumps and local files, and builds dictionary versions."""
