"""Forecast files and pictures."""
