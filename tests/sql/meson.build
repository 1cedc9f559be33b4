executable('test_expressions', 'test_expressions.c', dependencies: transform_dep)
