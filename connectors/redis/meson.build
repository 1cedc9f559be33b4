connector_sources += files('client.c', 'inspect.c', 'naming.c', 'rows.c', 'sink.c', 'stream.c', 'tables.c', 'verify.c')
sink_types += 'redis'

script = import('fs').read('rows.lua').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'script.h', configuration: {'TR_REDIS_SCRIPT': '"@0@"'.format(script)})
