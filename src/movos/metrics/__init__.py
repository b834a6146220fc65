"""J, F and their statistics."""
