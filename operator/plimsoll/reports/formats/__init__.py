"""The renderers: one for each format, and none for any command."""
