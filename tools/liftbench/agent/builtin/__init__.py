"""A small Harbor agent for any OpenAI-compatible endpoint, with a shell, MCP tools and skills."""
