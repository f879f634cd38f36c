"""What episodes show: bounds on a mean, what they rest on, and when to stop playing."""
