"""From a spec or a list of tasks to finished Harbor job folders."""
