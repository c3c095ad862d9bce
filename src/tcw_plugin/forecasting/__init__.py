"""Step schedules and the one rollout loop."""
