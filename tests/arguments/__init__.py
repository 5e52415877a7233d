"""What every function accepts, and how it refuses the rest."""
