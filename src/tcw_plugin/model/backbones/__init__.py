"""Tokens to tokens."""
