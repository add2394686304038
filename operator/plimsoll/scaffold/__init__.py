"""`plimsoll init`: a first manifest for a model."""
