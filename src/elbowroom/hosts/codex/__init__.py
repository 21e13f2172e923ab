"""Codex gets recall, search and notes through the MCP server."""
