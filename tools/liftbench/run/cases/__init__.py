"""Running and grading cases: where each runs, its hooks, the routing decision, machine checks and the judge."""
