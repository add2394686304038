"""What commands print. Each builds one `Report` (model.py), which formats/ renders."""
