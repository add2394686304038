"""The Kubernetes client, and its list-watch."""
