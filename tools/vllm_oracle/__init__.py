"""Asks vLLM's own code what it would do on a GPU that is not there. tools/README.md has the manual."""
