"""Fields on one grid and time axis: sources, the store and its cache, and what training takes from them."""
