custom_target(
  output: 'tailrace-host.pyz',
  command: [find_program('python3'), '-m', 'zipapp', '--output', '@OUTPUT@', meson.current_source_dir() / 'src'],
  depend_files: files(
    'src/__main__.py',
    'src/tailrace_host/aggregates.py',
    'src/tailrace_host/columns.py',
    'src/tailrace_host/errors.py',
    'src/tailrace_host/functions.py',
    'src/tailrace_host/loader.py',
    'src/tailrace_host/lookups.py',
    'src/tailrace_host/server.py',
    'src/tailrace_host/signatures.py',
    'src/tailrace_host/wire.py',
  ),
  build_by_default: true,
  install: true,
  install_dir: hosts_directory / 'python',
)
