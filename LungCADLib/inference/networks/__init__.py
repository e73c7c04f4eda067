"""The architectures, and running them on a device."""
