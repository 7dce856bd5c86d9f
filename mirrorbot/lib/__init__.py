"""Helpers that know nothing of the gate: JSON, schemas, tables, documents, git, web pages and processes."""
