"""Document features and learned metrics that `swmd compare` sets beside the project's own models.

All are scikit-learn transformers. Those that no maintained library has are written here.
"""
