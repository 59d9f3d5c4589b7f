"""The shared history of runs: its store, server and upload client."""
