"""From the files that a person has to one template and the inputs that fill it. Nothing here calls a model."""
