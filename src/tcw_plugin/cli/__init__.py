"""The tcw command. Each command imports its work when called, so that --help is instant."""
