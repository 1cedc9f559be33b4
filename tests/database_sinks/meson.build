executable('sink_driver', 'sink_driver.c', dependencies: connectors_dep)
