"""From a spec and a command line to exactly what would run. Nothing here imports Harbor."""
