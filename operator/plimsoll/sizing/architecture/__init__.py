"""From a Hugging Face config.json to a model's layers and matrices."""
