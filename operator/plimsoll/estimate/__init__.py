"""`plimsoll estimate`: what one replica would do, asked once or in a table."""
