"""Forecasts to GRIB, NetCDF, Zarr and xarray."""
