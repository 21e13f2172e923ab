"""OpenCode: a plug-in in `plugin/`, and the service that it reaches over the bridge."""
