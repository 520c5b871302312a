"""Label documents: the classifiers, their ensemble, its training and its predictions."""
