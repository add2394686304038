"""How far a change may go now, and when it is withdrawn."""
