generated = {}
foreach name : [
  'guest_rules.h',
  'handlers.h',
  'operations.h',
  'stubs.h',
  'syscall_names.h',
  'syscall_table.c',
  'trace_shapes.h',
  'trace_tables.c',
]
  generated += {
    name: custom_target(
      input: [files('render.py'), catalogue, name + '.j2'],
      output: name,
      command: [python, '@INPUT@', '@OUTPUT@'],
    ),
  }
endforeach
generated_include = include_directories('.')
