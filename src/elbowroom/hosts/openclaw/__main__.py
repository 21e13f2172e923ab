"""The plug-in that release 0.1.0 installed starts the bridge by this module's name."""

from elbowroom.hosts.bridge import serve

raise SystemExit(serve("openclaw"))
