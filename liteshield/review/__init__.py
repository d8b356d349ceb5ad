"""What reads plans for a person or a pipeline: explanations, differences and ceilings."""
