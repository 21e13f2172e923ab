"""Claude Code without a proxy: hooks, a shell prefix, a status line, and their installation.

`hook` and `statusline` start at every tool call. They and what they import at the top stay within `json`,
`os` and `re`; the engine loads only once there is something to compress or carry over.
"""
