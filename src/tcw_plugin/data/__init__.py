"""From users' files to arrays with known names, units, grid and times."""
