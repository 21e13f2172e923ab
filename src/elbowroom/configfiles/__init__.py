"""Edit a file of the user's so that the rest of it stays as it was, and restore it later."""
