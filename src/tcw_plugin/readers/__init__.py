"""One reader per container. Each turns headers into `Series`, and leaves the values for later."""
