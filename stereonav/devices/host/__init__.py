"""What is the same for every robot: the device processes, and what joins them."""
