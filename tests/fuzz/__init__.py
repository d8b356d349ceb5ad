"""Coverage-guided fuzzing of the trusted C. docs/internals/fuzzing.md describes it."""
