"""Dense layers that read their weights in place, as the model's file stores them, with no packed copy."""
