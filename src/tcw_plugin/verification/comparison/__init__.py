"""The forecasts that `evaluate` compares, and the setup that is the same for all of them."""
