"""The machine around us: devices, optional packages, files and terminals."""
