"""The shipped YAML configs, importable as `jdet_ses.configs`."""
