daemon_main = files('main.c')
daemon_dep = pipeline_dep
