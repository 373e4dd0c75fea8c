"""The device processes and what joins them."""
