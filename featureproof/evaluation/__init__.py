"""Ablation, leakage detection, the audit and skew."""
