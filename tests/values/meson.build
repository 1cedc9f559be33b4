executable('probe', 'probe.c', dependencies: transform_dep)
executable('test_values', 'test_values.c', dependencies: core_dep)
