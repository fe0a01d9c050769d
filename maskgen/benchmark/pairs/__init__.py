"""Pair lists: a reader for each protocol, their folds, and making one's own."""

from maskgen.benchmark.pairs.pair import Pair, assign_folds, format_pairs, in_fold_order
from maskgen.benchmark.pairs.read import read_lists, read_pairs

__all__ = ["Pair", "assign_folds", "format_pairs", "in_fold_order", "read_lists", "read_pairs"]
