"""Every operator under JAX's transformations, interpreters and settings."""
