"""Coverage-guided fuzzing of the trusted C. docs/fuzzing.md describes it."""
