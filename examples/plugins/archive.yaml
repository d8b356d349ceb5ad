# Shows site.tar at /site. archive.c says how to make the two files that this names.
version: 1
extends: [base]
filesystem:
  - path: /site
    type: plugin
    program: ./archive
    source: ./site.tar
    host_calls: [openat, pread64]
