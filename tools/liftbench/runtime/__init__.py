"""Where trials run: images, sandboxes, sidecars, the gateway and the local model."""
