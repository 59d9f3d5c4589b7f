"""Harbor's remote providers, whose sandboxes reach their door through a tunnel."""
