"""Any scikit-learn style estimator as a method."""
