- id: liteshield-lint
  name: Lint LiteShield policies
  description: Finds what is dangerous in a policy, and what will break its program.
  entry: liteshield lint
  language: python
  files: (^|/)(([^/]+\.)?liteshield|policies/.+)\.(ya?ml|json)$
