"""Reading back what was cut: parts of an original, and the tools that give a model recall and search."""
