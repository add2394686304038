"""`plimsoll audit`: what the vLLM that others run costs, and what it could. It only reads."""
