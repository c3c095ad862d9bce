"""The report of an evaluation: one page that needs no script, server or other file."""
