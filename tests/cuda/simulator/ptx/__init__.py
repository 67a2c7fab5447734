"""PTX to C. Every register is a 64-bit variable, and every address but a shared one is a host address."""
