"""What a finite model shows exactly of a policy."""
