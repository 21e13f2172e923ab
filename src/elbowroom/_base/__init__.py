"""Small helpers that every layer may use. Hooks import them, so they import almost nothing."""
