- id: elbowroom-audit
  name: elbowroom audit
  description: Hold what the project puts into a coding agent's window to a score or a size.
  entry: elbowroom audit --project-only
  args: [--min-score, "70"]
  language: python
  pass_filenames: false
  # Instructions can import any file, and a deleted file counts too.
  always_run: true
