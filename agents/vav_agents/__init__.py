"""Things to be tested: rational and noisy agents, drivers, simulated people and reporters."""
