"""The dashboard: one page, served on loopback or saved as a file."""
