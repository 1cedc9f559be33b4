executable('test_expressions', 'test_expressions.c', dependencies: transform_dep)
executable('bench_expressions', '../bench/expressions.c', dependencies: [transform_dep, dependency('sqlite3')])

# tests/fuzz/expression.sh links this with libFuzzer. Building it here keeps it in step with the code.
static_library('fuzz_expression', '../fuzz/expression.c', dependencies: transform_dep)
