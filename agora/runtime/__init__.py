"""Running worlds and models: environments, training, evaluation, and looking at the results."""
