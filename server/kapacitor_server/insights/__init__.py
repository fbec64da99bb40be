"""What the agents did and cost, from the sessions that the caller can see."""
