"""Analysis stages, their runner, and the live stream."""
