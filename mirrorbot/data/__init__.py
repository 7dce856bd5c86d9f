"""Values and their checks: strict JSON, schemas, text, errors and settings."""
