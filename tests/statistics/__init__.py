"""Norms, power means, variances, log-sum-exp, medians and blurs."""
