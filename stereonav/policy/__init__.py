"""From frames to plans: the prompt, the answer tree, the history cache and the model runner."""
