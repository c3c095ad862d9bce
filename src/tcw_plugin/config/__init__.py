"""The YAML config: its schema, and reading it as people type it."""
