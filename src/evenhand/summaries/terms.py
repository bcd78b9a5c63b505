"""The field's terms, in everyday words."""

from evenhand.evaluation.metric import Metric

INTERVAL = "A range in brackets is a 95% interval: the true figure very likely lies within it."
INTERVAL_IN_CHARTS = "The line through each dot is a 95% interval: the true figure very likely lies on it."
BIASES = {
    "selection": "This bias is when the log is no fair sample, as when people rate only what they like.",
    "exposure": "This bias is when some items get more chances to be seen than others.",
    "conformity": "This bias is when people's ratings follow those that others gave before them.",
    "position": "This bias is when an item gets more clicks in some slots of a list than in others.",
    "popularity": "This bias is when well-known items get more attention than their appeal explains.",
    "unfairness": "This bias is when one group of users has less say in the log, or is served worse.",
    "social": "This bias is when friends come across the same items, and judge them alike.",
    "habit": "This bias is when regulars click on anything, which flatters the items shown to them.",
}
METHODS = {
    "naive": "a model that takes the log at face value",
    "popular": "the most popular items",
    "average": "a blend of several models",
    "neighbours": "a model of which items are picked together",
    "sequence": "a model of what is picked next",
    "wmf": "a model of tastes, learned from what people did and did not pick",
    "ips": "a model that gives more weight to rows of a kind that is seldom logged",
    "dr": "a model that guesses the missing rows, and corrects those guesses by the log",
    "imputed": "a model that takes a missing rating for a weak sign of dislike",
    "ordinal": "a model of both the rating and the choice to give one",
    "calibrated": "a model whose scores are set right by the random sample",
    "pooled": "a model of the log and the random sample together",
    "autodebias": "a model that learns from the random sample how to correct the log",
    "denc": "a model that separates people's own tastes from their friends' influence",
    "position": "a model that separates an item's appeal from the slot that it was shown in",
    "linear": "a weighted sum of the features",
    "trees": "a ranker that combines the features in decision trees",
    "deepfm": "a neural network that takes the clicks at face value",
    "pal": "a neural network that separates an item's appeal from its slot",
    "orda": "a neural network that separates interest from habit",
    "esmm": "a neural network of clicks and of the conversions that follow",
    "escm2": "a neural network of conversions, corrected for who clicks",
    "this model": "the chosen model, as it makes its lists",
    "the logged order": "the order in which the results were shown",
    "predicted rating alone": "the chosen model, if it went by predicted ratings and not also by what people pick",
}
_METRICS = {
    "mse": "the mean squared error of the predictions",
    "mae": "how far a prediction is off, on average",
    "bias": "how much too high the predictions are, on average",
    "log_loss": "the error of the predicted chances of a click",
    "calibration": "how far predicted rates lie from the real ones",
    "auc": "how often a liked item scores above one that is not, across all users, where 0.5 is chance",
    "user_auc": "how often a user's liked item is put above another of theirs, where 0.5 is chance",
    "list_auc": "how often a list's clicked item is put above another, where 0.5 is chance",
    "precision": "the share of the top {k} that is liked",
    "recall": "the share of liked items that are in the top {k}",
    "ndcg": "how near the top {k} come to the best possible order, from 0 to 1",
    "dcg": "the liked items in the top {k}, with higher slots counting more",
    "uctr": "the share of users who have a liked item in their top {k}",
    "mrr": "how high the first liked item stands, from 0 to 1",
}
_OTHER_FIGURES = {
    "value": "the mean outcome that the policy would get",
    "concordance": "how often a better liked item stands higher in its user's list, where 0.5 is chance",
}
EVIDENCE = {
    "random sample": "rows of the random sample",
    "logged propensities": "logged rows, weighted by their recorded chance of being logged",
    "estimated propensities": "logged rows, weighted by a guess at their chance of being logged",
    "biased log": "logged rows, taken as they are",
}
ESTIMATORS = {
    "naive": "the plain mean of the logged rows",
    "direct": "measured on random rows, or for a policy predicted by a model",
    "ips": "rows weighted by how seldom their kind is logged",
    "snips": "a weighted mean, which is steadier than ips",
    "clipped": "ips, with the largest weights cut down",
    "dr": "a model's guesses, corrected by the weighted rows",
    "position": "corrected for the slot in which each item was shown",
}


def method_in_words(name: str) -> str:
    return METHODS.get(name, f"the method {name}")


def rows_in_words(source: str, evidence: str) -> str:
    """`source` says which rows were measured, and `evidence` where any weights of theirs come from."""
    if source == "log" and evidence == "random sample":
        return "logged rows, weighted to match the random sample"
    return EVIDENCE[evidence]


def metric_in_words(name: str) -> str:
    if name in _OTHER_FIGURES:
        return _OTHER_FIGURES[name]
    metric = Metric.named(name)
    return _METRICS[metric.base].format(k=metric.k)


def metric_explained(name: str) -> str:
    is_error = name not in _OTHER_FIGURES and Metric.named(name).is_error
    return f"{name} is {metric_in_words(name)}. {'Nearer to 0' if is_error else 'More'} is better."
