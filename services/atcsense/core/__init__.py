"""Types, settings, the site file, text I/O, networking and retries, shared by all other packages."""
