"""Fields on grid points to tokens."""
