# systemd reads lib/ under both /usr and /usr/local, whatever the architecture's libdir.
install_data('../systemd/tailrace@.service', install_dir: 'lib/systemd/system')
install_data('../systemd/tailrace.sysusers', rename: 'tailrace.conf', install_dir: 'lib/sysusers.d')

install_man('tailrace.1', 'tailrace.yaml.5')
install_data('tailrace.bash', rename: 'tailrace', install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('alerts.yaml', 'dashboard.json', 'kubernetes.yaml', 'pipeline.schema.json', install_dir: data_directory)
install_subdir('../docs', strip_directory: true, install_dir: get_option('datadir') / 'doc/tailrace/docs')
install_data('../README.md', install_dir: get_option('datadir') / 'doc/tailrace')
