"""Writes Zarr stores in Anemoi's dataset layout. `readers.anemoi` reads them."""
