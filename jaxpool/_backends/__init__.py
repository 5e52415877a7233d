"""What the primitives lower to. `routes` picks a kernel for a job and a platform."""
