executable('test_pgoutput', 'test_pgoutput.c', dependencies: connectors_dep)

# tests/fuzz/pgoutput.sh links this with libFuzzer. Building it here keeps it in step with the code.
static_library('fuzz_pgoutput', '../fuzz/pgoutput.c', dependencies: core_dep)
