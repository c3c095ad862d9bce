"""From users' files to one index of fields. Each reader turns headers into `Series`, and leaves values for later."""
