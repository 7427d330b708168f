pytest_plugins = ["fixtures.node", "fixtures.site", "fixtures.subject"]
