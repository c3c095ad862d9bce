"""How the step length reaches each block."""
