"""What builds, measures and packages oncesink."""
