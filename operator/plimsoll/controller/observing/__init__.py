"""What the pods' metrics and the wakers say, kept for scaling and for status."""
