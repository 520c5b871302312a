"""Logistic regression on words with an overlapping group lasso.

Yogatama and Smith, "Linguistic Structured Sparsity in Text Categorization", ACL 2014.
"""
