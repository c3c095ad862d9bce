"""A written forecast, read back by start, lead and member. A Source knows only valid times."""
