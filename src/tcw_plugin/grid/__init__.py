"""Points on the sphere: their order, areas, neighbourhoods and regridding."""
