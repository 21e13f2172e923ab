"""The OpenClaw context engine: a JavaScript plug-in in `plugin/`, and the Python process that it talks to."""
