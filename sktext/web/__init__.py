"""HTTP over `workflow`. It needs the extra ``web``."""
