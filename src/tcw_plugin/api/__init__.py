"""The Python API, where the layers meet."""
