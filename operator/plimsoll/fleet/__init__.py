"""All resources planned together, and what that changes. Pure."""
