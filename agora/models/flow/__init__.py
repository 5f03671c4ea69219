"""The generative renderer: an autoregressive flow-matching transformer."""
