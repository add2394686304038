"""What the operator would do, with files or a cluster that is only read."""
