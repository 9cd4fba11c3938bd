"""What one update did to the networks and the policy."""
