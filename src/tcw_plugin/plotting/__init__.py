"""Pictures of a forecast. Nothing here needs a display or a network."""
