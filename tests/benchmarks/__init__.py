"""The tools that measure a device, or the programs that are compiled for one."""
