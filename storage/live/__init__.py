"""The stored state of live clusters."""
