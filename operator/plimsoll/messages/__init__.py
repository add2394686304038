"""Facts as sentences. Pure."""
