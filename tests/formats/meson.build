executable('test_frames', 'test_frames.c', dependencies: connectors_dep)
