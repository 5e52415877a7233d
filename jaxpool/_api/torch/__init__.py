"""PyTorch's names for the operators. These only translate arguments."""
