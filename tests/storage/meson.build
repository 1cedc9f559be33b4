executable('test_store', 'test_store.c', dependencies: core_dep)
