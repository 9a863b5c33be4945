"""``fpt init --from``: the model, the recipe and the initial weights that a trained model gives."""
