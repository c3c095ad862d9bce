"""The network, its four kinds of component, and its checkpoint."""
