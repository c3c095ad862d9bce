"""Tokens to fields on grid points."""
