"""`liteshield.Sandbox` and `AsyncSandbox`. The second does the work, and the first runs it in a shared thread."""
