"""Where the windows lie, in exact integer arithmetic."""
