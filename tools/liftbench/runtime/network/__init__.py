"""How bytes leave a sandbox, and where they may go."""
