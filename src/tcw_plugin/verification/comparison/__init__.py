"""What `evaluate` scores, and the terms that are the same for all of it."""
