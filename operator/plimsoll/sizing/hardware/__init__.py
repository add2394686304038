"""GPUs and their slices."""
