"""The built-in agent, and how installed agents are set up for a trial."""
