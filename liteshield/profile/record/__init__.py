"""Records a running workload: tracers report its calls, an observer follows them, and a policy is drafted."""
