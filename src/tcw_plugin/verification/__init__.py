"""Scores of forecasts and baselines against the truth."""
