"""The package as a whole: its names, layers, build, manual and pickles."""
