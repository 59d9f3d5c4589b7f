"""Host mode: the agent runs on this machine as it is, with no isolation."""
