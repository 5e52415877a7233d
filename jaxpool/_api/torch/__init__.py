"""PyTorch's names for the operators. These functions only translate arguments."""
