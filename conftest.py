pytest_plugins = ["mountgate.plugin"]
