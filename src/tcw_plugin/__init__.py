"""A timestep-conditioned transformer for weather forecasting."""
