"""Quantiles: a sorting network ranks the cells of short windows, and a wavelet matrix the rest."""
