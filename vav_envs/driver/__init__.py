"""Driver: three lanes, and another car that cuts in. Dynamics, env, planner and drawing."""
