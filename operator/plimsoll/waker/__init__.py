"""The program that stands in for a sleeping model. It imports nothing else of ours, to stay small."""
