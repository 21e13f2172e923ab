"""What `record.py` wrote for each release."""

import gzip
import json
from pathlib import Path

FOLDER = Path(__file__).parent / "releases"
RELEASES = sorted({"0.1.0", *(path.name for path in FOLDER.glob("*"))})


def recorded(release, name):
    data = gzip.decompress((FOLDER / release / f"{name}.gz").read_bytes())
    return json.loads(data) if name.endswith(".json") else data


def each(name, part=None):
    """`(release, key)` for every entry of a recorded file, or of one part of it."""
    tables = {release: recorded(release, name) for release in RELEASES}
    return [(release, key) for release, table in tables.items() for key in (table[part] if part else table)]
