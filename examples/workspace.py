"""The two tools that the example agents share. They see only the current folder."""

from pathlib import Path

INSTRUCTIONS = "You answer questions about the files in the current folder."


def read_file(path: str) -> str:
    """Read a text file, or list a folder."""
    target = Path(path).resolve()
    if not target.is_relative_to(Path.cwd()) or not target.exists():
        return f"There is no {path} in the current folder."
    if target.is_dir():
        return "\n".join(sorted(entry.name for entry in target.iterdir()))
    return target.read_text("utf-8", "replace")


def show_log() -> str:
    """Show every log file in the current folder."""
    return "".join(log.read_text("utf-8", "replace") for log in sorted(Path().glob("*.log")))
