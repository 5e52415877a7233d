"""Norms, power means, variances, log-sum-exp, quantiles and blurs."""
