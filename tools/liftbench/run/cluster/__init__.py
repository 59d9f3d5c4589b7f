"""Runs a batch's trials on the nodes of a Ray cluster. Each node has its own sandboxes, sidecars, gateway and keys."""
