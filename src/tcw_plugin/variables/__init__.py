"""Names, units, ranges and identities of variables, in every format."""
