"""From two arms of evidence to drift, statistics and a verdict."""
