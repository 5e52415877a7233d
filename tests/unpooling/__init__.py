"""`max_unpool` and `take_winners`, which move cells to and from their indices."""
