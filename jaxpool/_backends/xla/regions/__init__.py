"""The kernels of `Regions`. They gather rows of channels, and scatter on the way back."""
