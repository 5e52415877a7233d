"""Max and min pooling, over fixed windows, adaptive bins and fractional windows."""
