"""Results as tables and sentences, and progress."""
