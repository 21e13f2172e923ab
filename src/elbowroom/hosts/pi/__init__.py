"""pi: an extension in `plugin/`, and the service that it reaches over the bridge."""
