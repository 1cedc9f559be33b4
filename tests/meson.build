if not get_option('tests')
  subdir_done()
endif

# Each executable named test_* that these folders build is run by tests/test_units.py.
foreach area : [
  'values',
  'storage',
  'sql',
  'udf',
  'views',
  'hosts',
  'postgres_source',
  'mysql',
  'database_sinks',
  'formats',
  'kafka',
  'pipeline',
  'simulator',
  'packaging',
]
  subdir(area)
endforeach
