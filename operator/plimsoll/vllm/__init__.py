"""What we know of vLLM: its releases, flags, log lines and metric names. Pure."""
