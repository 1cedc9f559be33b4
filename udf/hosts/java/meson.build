java = get_option('java')
if not (find_program('javac', required: java).found() and find_program('jar', required: java).found())
  subdir_done()
endif

fetched = run_command(files('fetch.sh', 'pom.xml'), check: java.enabled())
if fetched.returncode() != 0
  warning('Java functions are left out, because Maven could not fetch their libraries:\n' + fetched.stderr())
  subdir_done()
endif

java_libraries = fetched.stdout().strip().split('\n')
java_library_names = []
foreach library : java_libraries
  java_library_names += import('fs').name(library)
endforeach

custom_target(
  'java-libraries',
  output: java_library_names,
  command: ['cp', java_libraries, '@OUTDIR@'],
  build_by_default: true,
)
# As data, since meson rewrites the manifest of each jar that it installs from a target.
install_data(java_libraries, install_dir: hosts_directory / 'java')

javac_options = ['-Xlint:all'] + (get_option('werror') ? ['-Werror'] : [])
custom_target(
  output: 'tailrace-host.jar',
  input: files(
    'src/tailrace/host/Accumulators.java',
    'src/tailrace/host/Aggregate.java',
    'src/tailrace/host/Arguments.java',
    'src/tailrace/host/Binding.java',
    'src/tailrace/host/Columns.java',
    'src/tailrace/host/Constructors.java',
    'src/tailrace/host/DataViews.java',
    'src/tailrace/host/Definition.java',
    'src/tailrace/host/Entries.java',
    'src/tailrace/host/Entry.java',
    'src/tailrace/host/Errors.java',
    'src/tailrace/host/FlinkInference.java',
    'src/tailrace/host/FlinkTypes.java',
    'src/tailrace/host/Input.java',
    'src/tailrace/host/JavaTypes.java',
    'src/tailrace/host/Kind.java',
    'src/tailrace/host/Lookup.java',
    'src/tailrace/host/Moments.java',
    'src/tailrace/host/OldDataViews.java',
    'src/tailrace/host/OpenFunction.java',
    'src/tailrace/host/Output.java',
    'src/tailrace/host/Overload.java',
    'src/tailrace/host/Readings.java',
    'src/tailrace/host/Refusal.java',
    'src/tailrace/host/Results.java',
    'src/tailrace/host/Server.java',
    'src/tailrace/host/Site.java',
    'src/tailrace/host/SqlType.java',
    'src/tailrace/host/StoredList.java',
    'src/tailrace/host/StoredMap.java',
    'src/tailrace/host/TypeFactory.java',
    'src/tailrace/host/UserClassLoader.java',
  ),
  command: [files('build.sh'), '@OUTPUT@', javac_options, java_libraries, '@INPUT@'],
  install: true,
  install_dir: hosts_directory / 'java',
)

install_data('NOTICE', meson.project_source_root() / 'LICENSE', install_dir: hosts_directory / 'java')
