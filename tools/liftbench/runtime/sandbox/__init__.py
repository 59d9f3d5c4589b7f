"""What the sandboxes of every provider have in common."""
