"""Reports as comments on GitHub."""
