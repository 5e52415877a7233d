"""Where windows lie, whatever is computed over them."""
