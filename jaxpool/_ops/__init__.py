"""What each operator means and how it differentiates, on any platform."""
