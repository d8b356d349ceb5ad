"""The options that every module takes."""


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  root: {description: The folder that holds installations and releases., type: str, required: true}
  name: {description: The name of the composition., type: str, required: true}
"""
