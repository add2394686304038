"""Step time, and serving under load."""
