"""What the adapters for agents and frameworks share. Nothing here is public."""
