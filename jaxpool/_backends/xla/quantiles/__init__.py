"""Quantiles, by a sorting network, by bisection, or by a wavelet matrix. `choice.py` chooses."""
