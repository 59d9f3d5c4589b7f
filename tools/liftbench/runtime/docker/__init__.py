"""The Docker provider: containers with no network of their own, and a relay for whatever they may reach."""
