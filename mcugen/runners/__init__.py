"""The places that run generated C: the host, emulators and boards."""
