"""Answer easy rows with a linear model, and send only the others to the blend."""
