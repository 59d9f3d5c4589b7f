"""Case files: prompts with expectations, which compile to ordinary tasks."""
