"""The script behind `CLAUDE_CODE_SHELL_PREFIX`. Every command, hook and MCP server passes through it."""

from __future__ import annotations

import shlex

# `-p` stops bash from reading BASH_ENV or importing functions, so the environment passes through unchanged.
# The script needs nothing of Elbowroom's to run a command, so removing the package cannot break the client.
_SCRIPT = r"""#!{bash} -p
# Written by `elbowroom install claude-code`, and removed by `elbowroom uninstall claude-code`.
case $1 in
*"eval "*" && pwd -P >| "*) ;;
*)
    # Not the Bash tool. Hooks, which have CLAUDE_PID, are written for sh; bash replaces itself with a server.
    [ -n "${{CLAUDE_PID-}}" ] && exec /bin/sh -c "$1"
    exec "$BASH" -c "$1"
    ;;
esac
case ${{SHELL-}} in *bash* | *zsh*) shell=$SHELL ;; *) shell=$BASH ;; esac
# The command keeps the client's streams. This script's own remarks, such as "Killed", go nowhere.
exec 9>&2 2>/dev/null
(exec "$shell" -c "$1" 2>&9 9>&-)
status=$?
if [ "$status" -ne 0 ] && [ -f /dev/fd/1 ]; then
    {python} -P -m elbowroom.hosts.claude_code.rescue "$1" </dev/null 9>&-
fi
exit "$status"
"""


def prefix_script(bash: str, python: str) -> str:
    return _SCRIPT.format(bash=bash, python=shlex.quote(python))
