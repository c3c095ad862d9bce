"""Pictures of a forecast and of a run, and the report. Nothing here needs a display or a network."""
