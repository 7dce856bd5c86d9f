"""Read a person's files as one template and the inputs that fill it. Nothing here calls a model."""
