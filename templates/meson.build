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

# Nearly all trusted C includes the plan's structs, so they are rendered before anything is compiled.
foreach name : ['plan_readers.h', 'plan_structs.h']
  configure_file(
    input: ['render.py', '../policies/plan_records.yaml', name + '.j2'],
    output: name,
    command: [python.full_path(), '@INPUT@', '@OUTPUT@'],
  )
endforeach
generated_include = include_directories('.')
