"""What stands in for vLLM and for dcgm-exporter. All of it is simulated."""
