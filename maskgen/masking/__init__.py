"""Drawing a mask on known landmarks. Arrays in, arrays out: no disk and no detector."""
