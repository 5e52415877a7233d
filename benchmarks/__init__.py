"""Measures jaxpool against other libraries, and checks what it costs on an accelerator."""
