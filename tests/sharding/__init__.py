"""Every operator on several devices, and in several processes."""
